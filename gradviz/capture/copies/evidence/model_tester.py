"""The model with its last weights, which can be given other rows at any point of its step."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np
import tensorflow as tf

from gradviz.analysis.runs.measures import WELL
from gradviz.capture.compat.aliases import KerasLayer
from gradviz.capture.copies import alignment, user_arrays
from gradviz.capture.copies.hyperparameter_lines import HyperparameterLines
from gradviz.capture.copies.model_copy import ModelCopy
from gradviz.capture.execute.arrays import Array
from gradviz.capture.execute.instruction import Instruction
from gradviz.capture.execute.program import Rewrites, Slot, Values
from gradviz.capture.execute.run_step import VariableId
from gradviz.model.evidence import Culprit
from gradviz.model.graph import Frame, Graph, Site
from gradviz.model.run import Change
from gradviz.model.scores import Performance
from gradviz.source.bindings import Binding

Tables = dict[Slot, Array]  # each has one flat row for each example
_SCORED_ROWS = 256  # On so many, an accuracy has a standard error of about 3% at most.


@dataclass(eq=False)
class ModelTester:
    model: ModelCopy
    graph: Graph
    weights: list[tf.Tensor]
    hyperparameters: HyperparameterLines
    sources: list[VariableId]
    lines: list[Frame]  # that take the steps, innermost first
    namespace: dict[str, object]

    @property
    def rows(self) -> int:
        return max(self.model.structure.rows, 1)

    @cached_property
    def before_predictions(self) -> set[Slot]:
        return self.model.program.behind(head.predictions for head in self.model.heads)

    @cached_property
    def leaves(self) -> list[Slot]:
        """Those that hold a row for each example, in the order in which the step is given them."""
        order = {slot: position for position, slot in enumerate(self.model.step.given)}
        whole = (s for s in self.model.structure.data_leaves if self.has_rows(s))
        return sorted(whole, key=lambda slot: (order.get(slot, len(order)), slot))

    @property
    def inputs(self) -> list[Slot]:
        return [slot for slot in self.leaves if slot in self.before_predictions]

    def has_rows(self, slot: Slot) -> bool:
        spec = self.model.program.specs[slot]
        is_number = spec.dtype.is_floating or spec.dtype.is_integer or spec.dtype.is_bool
        return is_number and spec.size > 0 and spec.size % self.rows == 0

    @cached_property
    def batches(self) -> list[Values]:
        """Training rows, mixed where the loss allows it."""
        return self.model.trained_batches[: self.most_batches]

    @property
    def most_batches(self) -> int:
        return min(self.model.most_batches, -(-_SCORED_ROWS // self.rows))

    def run(
        self, batch: Values, replaced: Rewrites, wanted: Iterable[Slot] | None = None
    ) -> Values:
        arguments = self.model.arguments_for(Change())
        return self.model.run(self.weights, batch, 0, arguments, Change(), replaced, wanted)

    def performance(
        self, batches: list[Values], replaced: Rewrites, rows: int, level: float = WELL
    ) -> Performance:
        seen = self.model.evaluate_with(self.weights, batches, replaced, level)
        return self.model.performance(seen, rows, Change())

    def row_shape(self, slot: Slot) -> tuple[int, ...]:
        shape = self._rows_first(slot)
        return shape[1:] if shape[0] == self.rows else (shape[0] // self.rows, *shape[1:])

    def _axis(self, slot: Slot) -> int | None:
        return alignment.row_axis(self.model.program.specs[slot].shape, self.model.structure)

    def _rows_first(self, slot: Slot) -> tuple[int, ...]:
        like = np.broadcast_to(False, self.model.program.specs[slot].shape)
        axis = self._axis(slot)
        return tuple((like[None] if axis is None else np.moveaxis(like, axis, 0)).shape)

    def table(self, slot: Slot, values: Array) -> Array | None:
        """Any number of rows like this slot's; None if these are no such rows."""
        array, axis, spec = np.asarray(values), self._axis(slot), self.model.program.specs[slot]
        width = spec.size // self.rows
        if array.dtype.kind not in "biufV" or not array.size or array.size % width:
            return None
        if axis and array.ndim == len(spec.shape):
            array = np.moveaxis(array, axis, 0)
        own = [length for length in array.shape[1:] if length > 1]
        wanted = [length for length in self._rows_first(slot)[1:] if length > 1]
        is_alike = own == wanted or (axis is None and array.size == width)
        return array.reshape(-1, width).astype(spec.dtype.as_numpy_dtype) if is_alike else None

    def tensor(self, slot: Slot, table: Array) -> tf.Tensor:
        """The reverse of `table`, for one batch of rows."""
        spec, axis = self.model.program.specs[slot], self._axis(slot)
        array = table.reshape(self._rows_first(slot))
        array = array[0] if axis is None else np.moveaxis(array, 0, axis)
        return tf.constant(array.astype(spec.dtype.as_numpy_dtype))

    def tables_of(self, batches: Iterable[Values], slots: Iterable[Slot]) -> Tables:
        """What these slots hold for these batches."""
        slots = list(slots)
        named = dict(zip(self.model.step.weights, self.weights, strict=True))
        needed = self.model.program.only(slots)
        runs = [needed.run({**batch, **named}) for batch in batches]
        return {s: np.concatenate([self.table(s, values[s]) for values in runs]) for s in slots}

    def batches_of(self, tables: Mapping[Slot, Array]) -> list[Values]:
        """These rows in a random order. What they lack is taken from a training batch."""
        count = len(next(iter(tables.values())))
        batches = min(-(-count // self.rows), self.most_batches)
        plan = np.resize(np.random.default_rng(0).permutation(count), (batches, self.rows))
        return [
            {**self.batches[0], **{s: self.tensor(s, table[row]) for s, table in tables.items()}}
            for row in plan
        ]

    def holder(
        self, table: Array, lines: list[Frame], is_validation: bool = False
    ) -> tuple[Binding, Array] | None:
        """The user's array that has these rows, as a table."""
        found = user_arrays.holders(table.astype(float), lines, self.namespace, is_validation)
        return next(((binding, own) for _, binding, own in found), None)

    def site(self, instruction: Instruction[Slot]) -> Site:
        return Site() if instruction.op is None else self.graph.ops[instruction.op].site

    def layer_using(self, slots: Iterable[Slot]) -> KerasLayer:
        """The Keras layer that owns one of these, as a weight."""
        positions = (i for i, weight in enumerate(self.model.step.weights) if weight in slots)
        layers = (self.hyperparameters.layer_of(self.sources[position]) for position in positions)
        return next((layer for layer in layers if layer is not None), None)

    def culprit(self, instruction: Instruction[Slot]) -> Culprit:
        site, weight = self.site(instruction), self.model.structure.weighing.get(instruction)
        line, layer = site.made or site.line, None
        if site.inside and weight is not None:  # Of several such layers, this one.
            layer = self.layer_using(self.model.program.behind([weight]))
        elif any(word in site.inside.lower() for word in ("rnn", "lstm", "gru")):
            layer = self.hyperparameters.newest_layer("Bidirectional")
        name = site.inside if layer is None else type(layer).__name__
        line = self.hyperparameters.site_of(layer).line or line
        called = site.line if site.made is None and site.line != line else None
        earlier = takewhile(lambda one: one is not instruction, self.model.program.instructions)
        ordinal = sum(
            (one.type, self.site(one).line, self.site(one).inside)
            == (instruction.type, site.line, site.inside)
            for one in earlier
            if not self.model.structure.trained.isdisjoint(one.outputs)
        )
        return Culprit(instruction.type, site.line, line, site.inside, name, called, ordinal)
