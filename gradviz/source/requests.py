"""The calls in the user's text that ask for a gradient."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from gradviz.model.graph import Frame
from gradviz.source import documents, frames, kernel, syntax

JACOBIANS = ("jacobian", "batch_jacobian")
_ASKING = ("gradient", "gradients", "minimize", "compute_gradients", *JACOBIANS)
_LONGEST_NAME = 40


def among(nodes: Iterable[ast.AST]) -> list[ast.Call]:
    return [call for call in syntax.calls_of(nodes, *_ASKING) if call.args]


def on_line(line: Frame | None) -> ast.Call | None:
    statement = frames.statement_of(line)
    return next(iter(among(syntax.header(statement))), None) if statement else None


def arguments(line: Frame | None) -> tuple[str | None, list[str]]:
    """The loss and the sources as they are written in the call on this line."""
    if (call := on_line(line)) is None:
        return None, []
    loss, *rest = call.args
    written = getattr(rest[0], "elts", [rest[0]]) if rest else []
    text = ast.unparse(loss)
    return text if len(text) <= _LONGEST_NAME else None, [ast.unparse(one) for one in written]


def asked_after(cell: int) -> bool:
    """Whether the text of a later cell asks for a gradient."""
    later = (file for file in documents.cells() if (kernel.cell_number(file) or 0) > cell)
    nodes = (node for file in later for node in ast.walk(documents.tree_of(file) or ast.Pass()))
    in_graph = syntax.calls_of(nodes, "minimize", "gradients")
    return bool(in_graph) or any(number > cell for number in cells_with_tapes())


def cells_with_tapes() -> list[int]:
    """The newest cell that opens a tape, or calls a function that does, or runs `fit`."""
    trees = [(name, tree) for name in documents.cells() if (tree := documents.tree_of(name))]
    takers = {"GradientTape", "fit", "train_on_batch"}
    functions = [n for _, tree in trees for n in ast.walk(tree) if isinstance(n, ast.FunctionDef)]
    for _ in range(3):
        takers |= {f.name for f in functions if syntax.calls_of(ast.walk(f), *takers)}
    ran = (name for name, tree in trees if syntax.calls_of(syntax.own_nodes(tree), *takers))
    return [number for name in ran if (number := kernel.cell_number(name))][:1]


def compiled_loss(files: Iterable[str]) -> Frame | None:
    """The loss in the newest call of `compile`, in the cells or in these files."""
    for file in documents.user_files(files):
        calls = syntax.calls_of(ast.walk(documents.tree_of(file) or ast.Pass()), "compile")
        for call in sorted(calls, key=syntax.start_of, reverse=True):
            if loss := syntax.argument(call, 1, "loss"):
                return frames.frame_of(loss)
    return None
