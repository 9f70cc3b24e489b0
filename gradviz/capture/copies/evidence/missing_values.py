"""Follows NaN or Inf in the training data back to the line that made it."""

from __future__ import annotations

import ast
from typing import Any

import numpy as np

from gradviz.capture.compat import pandas_tables
from gradviz.capture.copies import user_arrays
from gradviz.capture.copies.evidence.model_tester import ModelTester
from gradviz.capture.execute import zero_spread
from gradviz.model.evidence import Missing
from gradviz.source import frames, pipeline, settings, syntax

_LOADERS = ("read_csv", "read_excel", "read_parquet", "read_table", "genfromtxt", "loadtxt", "load")


def find(tester: ModelTester, has_nan_weights: bool) -> Missing | None:
    model = tester.model
    slots = [slot for slot in tester.leaves if model.program.specs[slot].dtype.is_floating]
    batches = map(model.pool.kept, range(len(model.step.batches)))
    for table in tester.tables_of(batches, slots).values():
        rows = table[~np.isfinite(table.astype(float)).all(axis=1)].astype(float)
        # The bad row may be in a batch that was not kept.
        holders = user_arrays.holders(rows if len(rows) else table, tester.lines, tester.namespace)
        spoilt = (holder for holder in holders if not np.isfinite(holder[2]).all())
        if (len(rows) or has_nan_weights) and (held := next(spoilt, None)):
            _, binding, whole = held
            value: Any = tester.namespace[binding.name]
            own = np.asarray(value, float)
            is_table = pandas_tables.is_table(value) and own.ndim == 2
            position = tuple(map(int, np.argwhere(~np.isfinite(own))[0]))
            fills_a_column = own.ndim > 1 and bool(np.isnan(own[..., position[-1]]).all())
            constant = zero_spread.behind(binding.name, position, tester.namespace)
            origin = _origin(binding.name, binding.statement, fills_a_column, tester)
            return Missing(
                binding.name,
                position,
                count=int((~np.isfinite(whole)).sum()),
                fills_a_column=fills_a_column,
                is_nan=bool(np.isnan(own[position])),
                line=frames.frame_of(origin),
                constant=constant,
                column=repr(value.columns.tolist()[position[1]]) if is_table else "",
            )
    return None


def _origin(name: str, last: ast.AST, fills_a_column: bool, tester: ModelTester) -> ast.AST:
    """A line that writes NaN, one that computes what may be none, or the file's loader."""
    nodes = pipeline.lineage(syntax.header(syntax.statement_around(last)), tester.lines)
    nodes = [node for node in nodes if not _fills_a_sound_column(node, tester.namespace)]
    names = {name, *(node.id for node in nodes if isinstance(node, ast.Name))}
    if written := next(pipeline.nan_written_into(names, tester.lines), None):
        return written
    risky = syntax.calls_of(nodes, "log", "log2", "log10", "sqrt", "shift", "diff", "pct_change")
    loaders = syntax.calls_of(nodes, *_LOADERS)
    divisions = [
        node
        for node in (nodes if not fills_a_column else ())
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)
        if not settings.is_constant(node.right) and not loaders
    ]
    spelt = [node for node in nodes if getattr(node, "attr", "").lower() == "nan"]
    return next(iter([*risky, *loaders, *spelt, *divisions]), last)


def _fills_a_sound_column(node: ast.AST, namespace: dict[str, object]) -> bool:
    """Whether it stands in a line such as `table["fare"] = ...`, and that column is all finite."""
    match syntax.statement_around(node):
        case ast.Assign([ast.Subscript(ast.Name(name), ast.Constant(column))]):
            table: Any = namespace.get(name)
            if pandas_tables.is_table(table) and column in getattr(table, "columns", ()):
                values = np.asarray(table[column])
                return values.dtype.kind in "fiub" and bool(np.isfinite(values).all())
    return False
