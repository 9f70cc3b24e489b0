"""Folds the chains and fans within one scope, so that no group has many children."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from gradviz.render.tree import Group, Tree

_MAX_CHILDREN = 24
_MAX_CHILDREN_AT_FIRST = 12  # of a run that the first picture may want to open
_PIECES = 6  # into which a long run unfolds
_PIECE_SIZE = 14  # children, give or take half


def fold_runs(tree: Tree, scope: int) -> None:
    group = tree.groups[scope]
    beside_pinned = not tree.holds_pinned.isdisjoint(group.children)
    if beside_pinned:
        _fold_alike(tree, group)
    elif len(group.children) > _MAX_CHILDREN:
        if len({tree.state(child) for child in group.children}) > 1:
            _fold_alike(tree, group)
        _split(tree, group, _MAX_CHILDREN)


def _fold_alike(tree: Tree, group: Group) -> None:
    """Folds neighbours that share a fate, and leaves pinned nodes standing between them."""
    fate: dict[int, Hashable] = {
        child: child if child in tree.holds_pinned else tree.state(child)
        for child in group.children
    }
    stage = _stages(group, fate)
    kind = {child: (stage[child], fate[child]) for child in group.children}

    def wrap(parts: Iterable[list[int]]) -> None:
        for run in _wrap(tree, group, parts, _MAX_CHILDREN_AT_FIRST):
            kind[run] = kind[_member(tree, run, kind)]

    wrap(_chains(group, kind))
    fans = defaultdict(list)
    for child in group.children:
        fans[kind[child]].append(child)
    wrap(fan for fan in fans.values() if len(fan) > 2)
    group.children.sort(key=lambda child: kind[child][0])
    if len(group.children) > _MAX_CHILDREN:  # many cuts in series
        stretches = itertools.groupby(group.children, tree.holds_pinned.__contains__)
        parts = [list(stretch) for pinned, stretch in stretches if not pinned]
        if len(parts[0] if parts else ()) < len(group.children):
            _wrap(tree, group, parts, _MAX_CHILDREN)


def _member(tree: Tree, run: int, known: dict[int, tuple[int, Hashable]]) -> int:
    while run not in known:
        run = tree.groups[run].children[0]
    return run


def _stages(group: Group, fate: dict[int, Hashable]) -> dict[int, int]:
    """How often the fate changes on the way to each child. Folding within a stage adds no cycle."""
    position = {child: index for index, child in enumerate(group.children)}
    users = defaultdict(list)
    for tail, head in group.edges:
        if position[tail] < position[head]:
            users[tail].append(head)
    stage = dict.fromkeys(group.children, 0)
    for tail in group.children:
        for head in users.get(tail, ()):
            stage[head] = max(stage[head], stage[tail] + (fate[tail] != fate[head]))
    # What no change has reached yet, such as a variable, joins the stage of its first user.
    for tail in reversed(group.children):
        if stage[tail] == 0 and tail in users:
            stage[tail] = min(stage[head] - (fate[tail] != fate[head]) for head in users[tail])
    return stage


def _chains(group: Group, kind: dict[int, tuple[int, Hashable]]) -> Iterable[list[int]]:
    """The connected sets of children of one kind."""
    leader = {child: child for child in group.children}

    def find(child: int) -> int:
        while leader[child] != child:
            leader[child] = leader[leader[child]]
            child = leader[child]
        return child

    for tail, head in group.edges:
        if kind[tail] == kind[head]:
            leader[find(head)] = find(tail)
    chains = defaultdict(list)
    for child in group.children:
        chains[find(child)].append(child)
    return chains.values()


def _split(tree: Tree, group: Group, limit: int) -> None:
    """Folds a long run into pieces, and those into larger pieces, until only a few are left."""
    if len(group.children) <= limit:
        return
    crossing = _crossings(group)
    while (length := len(group.children)) > limit:
        levels = math.ceil(math.log(length / _PIECES, _PIECE_SIZE))
        size = max(round((length / _PIECES) ** (1 / levels)), 4)
        starts = [0]
        while (ideal := starts[-1] + size) + size // 2 < length:
            nearby = range(ideal - size // 2, ideal + size // 2 + 1)
            starts.append(min((crossing[gap], abs(gap - ideal), gap) for gap in nearby)[-1])
        crossing = [crossing[start] for start in starts]
        bounds = itertools.pairwise([*starts, length])
        _wrap(tree, group, [group.children[start:end] for start, end in bounds], _MAX_CHILDREN)


def _crossings(group: Group) -> list[int]:
    """How many edges cross the gap before each child. A model's blocks end where few do."""
    position = {child: index for index, child in enumerate(group.children)}
    change = [0] * (len(position) + 1)
    for tail, head in group.edges:
        step = 1 if position[tail] < position[head] else -1
        change[position[tail] + 1] += step
        change[position[head] + 1] -= step
    return list(itertools.accumulate(change))


def _wrap(tree: Tree, group: Group, parts: Iterable[Sequence[int]], limit: int) -> list[int]:
    """Replaces each part of `group`'s children by a run of at most `limit` children."""
    runs = [tree.add(Group("", list(part))) for part in parts if len(part) > 1]
    run_of = {child: run for run in runs for child in tree.groups[run].children}
    edges, group.edges = group.edges, set()
    for edge in edges:
        tail, head = run_of.get(edge[0], edge[0]), run_of.get(edge[1], edge[1])
        if tail != head:
            group.edges.add((tail, head))
        elif edge[0] != edge[1]:
            tree.groups[tail].edges.add(edge)
    group.children = list(dict.fromkeys(run_of.get(child, child) for child in group.children))
    for run in runs:
        _split(tree, tree.groups[run], limit)  # its own pieces are small, so this ends
        tree.finish(run)
    return runs
