"""The data that a run trained on, beyond the batches that were kept: one rare row can spoil it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from gradviz.capture.compat import pandas_tables
from gradviz.capture.copies import user_arrays
from gradviz.capture.copies.pool import varying_slots
from gradviz.capture.execute import fit_data
from gradviz.capture.execute.arrays import Array
from gradviz.capture.execute.run_step import RunStep
from gradviz.model.graph import Frame
from gradviz.model.values import Examples
from gradviz.source import pipeline


class _Table(NamedTuple):
    name: str
    rows: Array


class AllData:
    """It is read from the user's arrays, or else from a copy of their dataset."""

    def __init__(self, step: RunStep, lines: Sequence[Frame], namespace: dict[str, object]) -> None:
        self._lines, self._namespace, self._like = lines, namespace, step.batches[0]
        varying = (varying_slots(step) & step.program.behind([step.loss])) or set(step.given)
        own = {p: self._like[p] for p, slot in enumerate(step.given) if slot >= 0}
        parts = {
            position: part
            for position, part in own.items()
            if step.given[position] in varying and part.shape.rank and part.dtype.is_numeric
        }
        # The part with the most elements tells best which rows a batch has.
        self._widest = max(parts, key=lambda position: parts[position]._num_elements(), default=0)
        self._size = len(parts[self._widest]) if parts else 0
        self._positions = [position for position, part in parts.items() if len(part) == self._size]

    @cached_property
    def _tables(self) -> dict[int, _Table]:
        """For each part of a batch the array that it was cut from. Empty unless all are found."""
        parts = {position: self._like[position].numpy() for position in self._positions}
        candidates = self._candidates(parts[self._widest]) if parts else []
        for widest in candidates:
            if (rows := user_arrays.rows_in(widest.rows, parts[self._widest])) is None:
                continue
            found = {
                position: table
                for position, part in parts.items()
                for table in self._candidates(part)[::-1]
                if len(table.rows) == len(widest.rows)
                and user_arrays.has_rows_at(table.rows, rows, part)
            }
            if len(found) == len(parts):
                return found
        return {}

    def _candidates(self, part: Array) -> list[_Table]:
        return [_Table(*one) for one in user_arrays.tables_like(part, self._lines, self._namespace)]

    def batches(self, most: int) -> Iterator[list[tf.Tensor]]:
        """One pass, in batches of the usual shapes. Any other part is as in a kept batch."""
        for parts in self._of_arrays(most) if self._tables else self._of_datasets(most):
            batch = list(self._like)
            for position, part in parts.items():
                like = batch[position]
                batch[position] = tf.reshape(tf.cast(part, like.dtype), like.shape)
            yield batch

    def _of_arrays(self, most: int) -> Iterator[dict[int, Array]]:
        """In another order than they are stored in, which may be that of their classes."""
        length = len(self._tables[self._widest].rows)
        order = np.random.default_rng(0).permutation(length)
        is_finite = np.all([np.isfinite(t.rows).all(axis=1) for t in self._tables.values()], axis=0)
        order = order[np.argsort(is_finite[order], kind="stable")]  # Missing values come first.
        for rows in np.resize(order, (min(-(-length // self._size), most), self._size)):
            yield {position: table.rows[rows] for position, table in self._tables.items()}

    def _of_datasets(self, most: int) -> Iterator[dict[int, Array]]:
        nodes = pipeline.lineage(pipeline.given_on(self._lines), self._lines)
        named = (self._namespace.get(node.id) for node in nodes if isinstance(node, ast.Name))
        dataset = next((value for value in named if isinstance(value, tf.data.Dataset)), None)
        if dataset is None or not self._positions:
            return
        wanted = [self._like[position].shape for position in self._positions]
        with suppress(tf.errors.OpError):  # Its files may be gone.
            for parts in fit_data.read_copy(dataset, most):
                if [part.shape[1:] for part in parts] != [shape[1:] for shape in wanted]:
                    return
                rows = np.resize(np.arange(len(parts[0])), self._size)  # The last may be short.
                pairs = zip(self._positions, parts, strict=True)
                yield {position: tf.gather(part, rows) for position, part in pairs}

    def examples_in(self, batch: list[tf.Tensor]) -> Examples | None:
        if (table := self._tables.get(self._widest)) is None:
            return None
        rows = user_arrays.rows_in(table.rows, batch[self._widest].numpy())
        is_table = pandas_tables.is_table(self._namespace[table.name])
        return None if rows is None else Examples(table.name, tuple(rows), is_table)
