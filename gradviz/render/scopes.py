"""Folds nodes by layer, scope and function."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from gradviz.diagnosis import Diagnosis, Node
from gradviz.graph import Frame
from gradviz.render.runs import fold_runs
from gradviz.render.tree import Group, Tree

MAX_PINNED_CUTS = 12  # more than these fold into groups that are red themselves
_FEW = 4  # so many sources or losses are always drawn
_MAX_DEPTH = 12  # of scopes: user code may recurse
_READS = ("Identity", "ReadVariableOp")

Path = tuple[str, ...]


def fold(diagnosis: Diagnosis) -> Tree:
    nodes = diagnosis.nodes
    cuts = _leading_cuts(diagnosis)
    losses = [index for index, node in enumerate(nodes) if node.role == "loss"][:_FEW]
    sources = [source.node for source in diagnosis.sources]
    tree = Tree(diagnosis, [*cuts, *losses, *(sources if len(sources) <= _FEW else ())])

    drawn = [node.state != "idle" or bool(node.inputs) for node in nodes]
    for index in (*tree.pinned, *sources):
        drawn[index] = True
    for cut in cuts:
        for link in nodes[cut].inputs[:_FEW]:
            # Labels and data explain a cut; a scalar such as an axis does not.
            drawn[link.node] |= any(spec.shape != () for spec in nodes[link.node].outputs)

    chains = _nest(tree, drawn, losses)
    _connect(tree, chains)
    for scope in reversed(list(tree.groups)):  # inner ones first
        fold_runs(tree, scope)
    return tree


def _leading_cuts(diagnosis: Diagnosis) -> list[int]:
    findings = [finding for finding in diagnosis.findings if finding.severity != "note"]
    leading = [node for finding in findings for node in finding.nodes[:1]]
    leading[1:1] = [cut.node for finding in findings[:1] for cut in finding.later[:2]]
    rest = [index for index, node in enumerate(diagnosis.nodes) if node.state == "cut"]
    cuts = list(dict.fromkeys(leading + rest))
    return cuts if len(cuts) <= MAX_PINNED_CUTS else list(dict.fromkeys(leading))[:_FEW]


def _nest(tree: Tree, drawn: Sequence[bool], losses: Sequence[int]) -> dict[int, tuple[int, ...]]:
    """Makes one group for each visit to a scope, and returns the groups around each node.

    A layer that is called twice is two groups, so that folding never makes a cycle.
    """
    nodes = tree.nodes
    guests = _guests(nodes, drawn)
    moved = {guest for hosted in guests.values() for guest in hosted}
    hosts = [index for index in range(len(nodes)) if drawn[index] and index not in moved]
    paths = _paths([nodes[index] for index in hosts])

    chains: dict[int, tuple[int, ...]] = {}
    top: tuple[int, ...] = (tree.add(Group("")),)
    chain = top
    current: Path = ()
    for index, path in zip(hosts, paths, strict=True):
        if index in losses:
            path = ()
        if path != current:
            shared = _shared(path, current)
            chain, current = chain[: shared + 1], path
            for name in path[shared:]:
                scope = tree.add(Group(name or "(unnamed)"))
                tree.groups[chain[-1]].children.append(scope)
                chain += (scope,)
        for guest in guests.get(index, ()):
            if guest in tree.pinned:  # a source that stands alone, above all scopes
                tree.groups[tree.root].children.insert(0, guest)
                chains[guest] = top
            else:
                tree.groups[chain[-1]].children.append(guest)
                chains[guest] = chain
        tree.groups[chain[-1]].children.append(index)
        chains[index] = chain
    return chains


def _guests(nodes: Sequence[Node], drawn: Sequence[bool]) -> dict[int, list[int]]:
    """Variables, and their reads, belong with the op that first uses them."""
    guests: dict[int, list[int]] = defaultdict(list)
    waiting = {index for index, node in enumerate(nodes) if drawn[index] and not node.inputs}
    for index, node in enumerate(nodes):
        for link in node.inputs:
            if link.node in waiting:
                waiting.remove(link.node)
                guests[index] += [*guests.pop(link.node, ()), link.node]
                if node.op_type in _READS and len(node.inputs) == 1 and node.role == "op":
                    waiting.add(index)
    return guests


def _paths(nodes: Sequence[Node]) -> list[Path]:
    """Each node's scopes, or else the user's functions, without those that all nodes share."""
    functions: dict[int, Path] = {}  # by identity: stacks are shared, and slow to hash
    for node in nodes:
        if id(node.site.frames) not in functions:
            functions[id(node.site.frames)] = _functions(node.site.frames)
    ops = [node for node in nodes if node.inputs and node.role != "loss"]
    same_scopes = _shared_by_all({node.scope for node in ops})
    same_functions = _shared_by_all({functions[id(node.site.frames)] for node in ops})
    paths = [
        node.scope[same_scopes : same_scopes + _MAX_DEPTH]
        or functions[id(node.site.frames)][same_functions : same_functions + _MAX_DEPTH]
        for node in nodes
    ]
    # A function that made one op is not worth a group.
    for index, (before, path, after) in enumerate(
        zip([(), *paths], paths, [*paths[1:], ()], strict=False)
    ):
        if path and not nodes[index].scope and before != path != after:
            paths[index] = path[: max(_shared(path, before), _shared(path, after))]
    return paths


def _functions(frames: Sequence[Frame]) -> Path:
    names = (frame.function for frame in reversed(frames))
    return tuple(f"{name}()" for name in names if name and not name.startswith("<"))


def _shared_by_all(paths: set[Path]) -> int:
    return _shared(min(paths), max(paths)) if paths else 0


def _shared(one: Sequence[object], other: Sequence[object]) -> int:
    """The length of the common prefix."""
    for length, (a, b) in enumerate(zip(one, other, strict=False)):
        if a != b:
            return length
    return min(len(one), len(other))


def _connect(tree: Tree, chains: dict[int, tuple[int, ...]]) -> None:
    """Gives each link to the innermost group that holds both of its ends."""
    for head, inner in chains.items():
        for link in tree.nodes[head].inputs:
            outer = chains.get(link.node)
            if outer is inner:
                tree.groups[inner[-1]].edges.add((link.node, head))
            elif outer is not None:
                depth = _shared(outer, inner)
                edge = ((*outer, link.node)[depth], (*inner, head)[depth])
                tree.groups[inner[depth - 1]].edges.add(edge)
