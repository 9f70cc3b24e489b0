"""Finds the user's own array that a step's inputs or targets come from."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from tensorflow.python.framework import ops

from gradviz.capture.compat import pandas_tables
from gradviz.capture.copies.scoring import spread_of
from gradviz.capture.execute.arrays import Array
from gradviz.model.graph import Frame
from gradviz.model.run import Data
from gradviz.source import bindings, documents, frames, pipeline, settings, syntax
from gradviz.source.documents import running_order

# These bound the time that a search of the user's arrays takes.
_MOST_ELEMENTS, _MOST_COLUMNS = 100_000_000, 512
_COMPARED_ROWS, _SAMPLED_ROWS, _MOST_CANDIDATES = 3, 2_000, 20_000
_SIFTING_COLUMNS = 4  # They leave few rows that have to be compared whole.
_SAME_VALUE = 1e-5  # relative; the batch may have been cast to float32
# Another sample of the same data has nearly all its columns' means near, and about its deviation.
_NEAR_COLUMNS, _LEAST_RATIO, _GREATEST_RATIO = 0.9, 0.6, 1.6


def describe(values: Array, lines: Sequence[Frame], namespace: dict[str, Any]) -> Data:
    """`lines` are where the data went into the step; the last is the outermost."""
    for use, binding, table in holders(values, lines, namespace):
        own = namespace[binding.name]
        is_at_top = isinstance(syntax.scope_of(use), ast.Module)
        consumer = _top_level(use if is_at_top else frames.statement_of(lines[-1]) or use)
        others = dict(_others(binding, table, values, namespace))
        names = {binding.name, *others}
        before = [
            s
            for s in _statements_from(binding.statement)
            if running_order(s) < running_order(consumer)
        ]
        ready = next((s for s in reversed(before) if _uses_values(s, names)), binding.statement)
        later = {name: s for name, s in others.items() if running_order(s) > running_order(ready)}
        derived = {name for name, s in later.items() if _uses_values(s, names - {name})}
        return Data(
            spread_of(values),
            binding.name,
            line=frames.frame_of(binding.statement),
            ready=frames.frame_of(ready),
            others=tuple(
                (n, frames.frame_of(later.get(n, ready))) for n in others if n not in derived
            ),
            rank=np.ndim(own),
            is_table=pandas_tables.is_table(own),
            is_tensor=type(own) is ops.EagerTensor,
            blurred=_column_lost_in_float32(table),
        )
    return Data(spread_of(values))


def likely_inputs(lines: Sequence[Frame], namespace: dict[str, Any]) -> Data | None:
    """For a step that cannot be replayed: the widest array of floats that these lines are fed."""
    names = (binding.name for _, binding in _bindings_behind(lines, False))
    values = (namespace[name] for name in names if name in namespace)
    known = (v for v in values if type(v) in (np.ndarray, ops.EagerTensor) and len(v.shape) > 1)
    heads = [np.asarray(array[:_SAMPLED_ROWS]) for array in known if len(array) > 1]
    widest = max((h for h in heads if h.dtype.kind == "f"), key=lambda h: h[0].size, default=None)
    return None if widest is None or not widest.size else describe(widest, lines, namespace)


def holders(
    values: Array, lines: Sequence[Frame], namespace: dict[str, Any], is_validation: bool = False
) -> Iterator[tuple[ast.Name, bindings.Binding, Array]]:
    """The user's arrays that have these rows, nearest first, each as a table."""
    for use, binding in _bindings_behind(lines, is_validation):
        table = _table(namespace.get(binding.name), values)
        if table is not None and _holds(table, values):
            yield use, binding, table


def tables_like(
    values: Array, lines: Sequence[Frame], namespace: dict[str, Any]
) -> Iterator[tuple[str, Array]]:
    """The arrays behind these lines whose rows are as long as these, each as a table."""
    for name in dict.fromkeys(binding.name for _, binding in _bindings_behind(lines, False)):
        if (table := _table(namespace.get(name), values)) is not None:
            yield name, table


def rows_in(table: Array, values: Array) -> list[int] | None:
    """Where each row of `values` first stands in the table. None unless all do."""
    found = []
    for row in values.reshape(len(values), -1):
        near = np.arange(len(table))
        for column in np.argsort(-np.abs(np.nan_to_num(row.astype(float))))[:_SIFTING_COLUMNS]:
            near = near[_is_close(table[near, column], row[column])]
        near = near[:_MOST_CANDIDATES]
        if not (same := near[_is_close(table[near], row).all(axis=1)]).size:
            return None
        found.append(int(same[0]))
    return found


def has_rows_at(table: Array, rows: list[int], values: Array) -> bool:
    return bool(_is_close(table[rows], values.reshape(len(values), -1)).all())


def _column_lost_in_float32(table: Array) -> int | None:
    """The first column of which float32 keeps too few different values to tell rows apart."""
    rows = table[:_SAMPLED_ROWS, :_MOST_COLUMNS]
    with np.errstate(all="ignore"):
        steps = np.spacing(np.abs(rows).max(axis=0).astype(np.float32))
        lost = np.flatnonzero((steps > rows.std(axis=0) / 2) & (np.ptp(rows, axis=0) > 0))
    return int(lost[0]) if lost.size and table.dtype.itemsize > 4 else None


def _bindings_behind(
    lines: Sequence[Frame], is_validation: bool
) -> Iterator[tuple[ast.Name, bindings.Binding]]:
    """The names at the top level that these lines get their values from, nearest first."""
    nodes = pipeline.lineage(pipeline.given_on(lines, is_validation), lines)
    for name in (node for node in nodes if isinstance(node, ast.Name)):
        binding = bindings.last(name.id, name)
        if binding and _is_plain(binding.statement):
            yield name, binding


def _is_plain(statement: ast.AST) -> bool:
    is_assigned = isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign)
    return is_assigned and _top_level(statement) is statement


def _top_level(node: ast.AST) -> ast.AST:
    """The statement around it that is at the top level, or right under a script's main guard."""
    *inner, outermost, _ = [node, *syntax.ancestors(node)]
    return inner[-1] if inner and inner[-1] in _guarded(outermost) else outermost


def _guarded(statement: ast.AST) -> list[ast.stmt]:
    if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
        return statement.body
    return []


def _statements_from(first: ast.AST) -> list[ast.AST]:
    """Those at the top level, in the order in which they ran."""
    own = documents.holding(first)
    since = [own] if own.cell is None else documents.all_cells(after=own.cell - 1)[::-1]
    trees = documents.trees(since)
    statements = (one for tree in trees for s in tree.body for one in _guarded(s) or [s])
    return [
        statement for statement in statements if running_order(statement) >= running_order(first)
    ]


def _uses_values(statement: ast.AST, names: set[str]) -> bool:
    """Whether it sets one of these arrays, or reads more than its shape, as it runs."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return False
    uses = (node for node in ast.walk(statement) if getattr(node, "id", "") in names)
    return any(getattr(syntax.parent_of(use), "attr", "") != "shape" for use in uses)


def _table(value: Any, like: Array) -> Array | None:
    """With a row for each example, if those are as long as the rows of `like`."""
    if type(value) not in (np.ndarray, ops.EagerTensor) and not pandas_tables.is_table(value):
        return None
    if not len(value.shape) or not 1 < np.prod(value.shape) <= _MOST_ELEMENTS:
        return None
    array = np.asarray(value)
    is_alike = array.dtype.kind in "fiu" and array.size // len(array) == like.size // len(like)
    return array.reshape(len(array), -1) if is_alike else None


def _holds(table: Array, values: Array) -> bool:
    for row in values.reshape(len(values), -1)[:_COMPARED_ROWS]:
        column = np.abs(row).argmax()
        near = table[_is_close(table[:, column], row[column])][:_MOST_CANDIDATES]
        if not _is_close(near, row).all(axis=1).any():
            return False
    return True


def _is_close(one: Array, other: Array) -> Array:
    return np.isclose(one, other, rtol=_SAME_VALUE, atol=0, equal_nan=True)


def _others(
    own: bindings.Binding, table: Array, values: Array, namespace: dict[str, Any]
) -> Iterator[tuple[str, ast.AST]]:
    """Other examples on the same scale, such as a test set, with the statement that made each."""
    like = namespace[own.name]
    for name, value in list(namespace.items()):
        other = None if value is like or name.startswith("_") else _table(value, values)
        if (
            other is None
            or len(value.shape) != len(like.shape)
            or not _is_on_same_scale(other, table)
        ):
            continue
        # One of just the same length is an earlier form of this array, or something else.
        if len(other) != len(table) or _made_with(name, own):
            made = next(settings.assigned(name, [documents.file_of(own.statement)]), None)
            if made is not None and _is_plain(statement := syntax.statement_around(made)):
                yield name, statement


def _made_with(name: str, own: bindings.Binding) -> bool:
    return any(
        other.name == name for other in bindings.made_by(syntax.statement_around(own.statement))
    )


def _is_on_same_scale(other: Array, table: Array) -> bool:
    other, table = other[:_SAMPLED_ROWS].astype(float), table[:_SAMPLED_ROWS].astype(float)
    deviation = np.maximum(table.std(axis=0), table.std() * 1e-9)
    is_near = np.abs(other.mean(axis=0) - table.mean(axis=0)) <= deviation / 2
    ratio = other.std() / max(table.std(), 1e-30)
    return bool(is_near.mean() > _NEAR_COLUMNS and _LEAST_RATIO < ratio < _GREATEST_RATIO)
