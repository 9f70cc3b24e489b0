"""Which cells must run again after a patch, for an old function or trace not to be used instead."""

from __future__ import annotations

import ast
from dataclasses import replace

from gradviz.model.graph import Graph, Site
from gradviz.model.patch import Patch
from gradviz.repair import names
from gradviz.source import bindings, documents, kernel, syntax


def added_to(patch: Patch, graph: Graph, blamed: Site) -> Patch:
    edited = {edit.cell for edit in patch.edits if edit.cell is not None} | {*patch.rerun}
    losses = (graph.ops[target.op].site for target in graph.request.targets)
    asking = graph.request.site if graph.request.site.frames else next(losses, Site())
    sites = (asking, blamed)
    running = {frame.cell for frame in asking.frames[-1:] if frame.cell}
    # A traced function keeps its old trace until it is made anew.
    files = {frame.file for site in sites for frame in site.frames}
    running |= {n for file in files if (n := kernel.cell_number(file)) and _traces(file)}
    cells = edited | running
    if not cells:
        return patch
    # A TF1 graph only grows, and Python does not read an imported file again.
    needs_restart = graph.mode == "graph" or any(edit.cell is None for edit in patch.edits)
    return replace(
        patch, rerun=tuple(sorted(cells | _between(cells, edited))), needs_restart=needs_restart
    )


def _between(cells: set[int], edited: set[int]) -> set[int]:
    """Those that use what the edited cells make, and make or change what the last one uses."""
    if max(cells) - min(cells) < 2:
        return set()
    between = documents.all_cells(after=min(cells) - 1, until=max(cells))
    trees = {document.cell or 0: document.tree for document in between if document.tree}
    stale, affected = set[str](), set()
    for number in sorted(trees):
        if number in edited or not stale.isdisjoint(_reads(trees[number])):
            affected.add(number)
            stale |= {*bindings.in_scope(trees[number]), *_compiled(trees[number])}
    wanted, needed = set[str](), set()
    for number in sorted(trees, reverse=True):
        made, compiled = set(bindings.in_scope(trees[number])), _compiled(trees[number])
        if number in cells or not wanted.isdisjoint(made | compiled):
            needed.add(number)
            wanted = (wanted - made) | (_reads(trees[number]) - made) | _read_first(trees[number])
    return affected & needed


def _traces(file: str) -> bool:
    if "function" not in documents.named(file).text:
        return False
    nodes = ast.walk(documents.tree_of(file) or ast.Pass())
    named = (node for node in nodes if syntax.last_name(node) == "function")
    return any(names.library_name(node) == "tensorflow.function" for node in named)


def _reads(tree: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and type(n.ctx) is ast.Load}


def _read_first(tree: ast.Module) -> set[str]:
    """The names that a cell reads before it gives them a value of its own."""
    uses = (n for n in syntax.own_nodes(tree) if isinstance(n, ast.Name))
    loads = (use for use in uses if isinstance(use.ctx, ast.Load))
    return {use.id for use in loads if not bindings.reaching(use.id, tree, use)[0]}


def _compiled(tree: ast.Module) -> set[str]:
    calls = syntax.calls_of(syntax.own_nodes(tree), "compile", "add")
    return {(syntax.dotted(call.func) or "").partition(".")[0] for call in calls}
