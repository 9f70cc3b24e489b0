"""Holds what validation and prediction were given against the training rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import tensorflow as tf

from gradviz.analysis.runs.measures import mean_error_of
from gradviz.capture.copies.evidence import stream
from gradviz.capture.copies.evidence.model_tester import ModelTester, Tables
from gradviz.capture.copies.step_structure import RESHAPING
from gradviz.capture.execute import fit_data
from gradviz.capture.execute.arrays import Array
from gradviz.capture.execute.program import Rewrites, Slot
from gradviz.capture.record.runs.evaluation_samples import Pass
from gradviz.model.evidence import Evaluation, Remedy, Span
from gradviz.model.graph import Frame
from gradviz.model.scores import Performance
from gradviz.source import frames, pipeline

_COPIED_BATCHES, _MOST_TARGETS, _MOST_COLUMNS = 16, 10, 256  # These bound the time.
_FEWEST_ROWS = 16  # to score
_EXPECTED_ROWS = 8  # Chance leaves out a class of this many rows once in 3,000 samples.
_AS_WELL = 0.12  # of that error
_OTHER_SCALE = 10  # Inputs that are this much larger or smaller are suspect even with no score.
_OTHER_TARGET_SCALE = 5  # A trend moves the targets too, but does not change their spread so much.
_MINORITY = 0.4  # Balancing gives half of training to a class that may fill all of validation.
_NEW_CLASS = 8  # times as common as in training
# Another sample of the training data is shifted by less, in deviations or in its classes' shares.
_SMALL_SHIFT, _LEAST_RATIO, _GREATEST_RATIO = 0.3, 0.7, 1.4
_ALIASES = {"ResourceGather": "GatherV2"}


def of_passes(
    tester: ModelTester, inference: Rewrites, passes: list[Pass], kept: Tables, level: float
) -> Iterator[Evaluation]:
    """A pass that leaves more error than `level` is searched for what would do better."""
    for one in passes:
        if tables := _rows_of(tester, one):
            try:
                yield _PassComparison(tester, inference, one, tables, kept, level).evaluation()
            except tf.errors.InvalidArgumentError:  # such as a label that the model has no unit for
                continue


def _rows_of(tester: ModelTester, one: Pass) -> Tables:
    batches = [batch for batch in one.batches if batch]
    if not batches and one.dataset is not None:
        copied = fit_data.of_dataset(one.dataset(), _COPIED_BATCHES)
        batches = [[("", part) for part in batch] for batch in copied]
    matched = [found for batch in batches if (found := _matched(tester, batch))]
    fullest = max(matched, key=len, default={})
    alike = [tables for tables in matched if tables.keys() == fullest.keys()]
    return {slot: np.concatenate([tables[slot] for tables in alike]) for slot in fullest}


def _meetings(tester: ModelTester) -> list[tuple[str, Slot]]:
    """Each op in which the step's data meets what its weights have made, with that data."""
    structure, program = tester.model.structure, tester.model.program
    return [
        (instruction.type, slot)
        for instruction in program.instructions
        if not structure.modelled.isdisjoint(instruction.inputs[:2])
        for slot in instruction.inputs[:2]
        if slot in structure.data and slot not in structure.modelled and tester.has_rows(slot)
        if not structure.data_leaves.isdisjoint(program.behind([slot]))
    ]


def _matched(tester: ModelTester, batch: list[tuple[str, Array]]) -> Tables:
    """The slots that its parts stand for; none, unless they give the model all of its inputs."""
    is_at_ops = bool(batch[0][0])
    wanted = _meetings(tester) if is_at_ops else [("", slot) for slot in tester.leaves]
    program, found, left = tester.model.program, dict[Slot, Array](), list(wanted)
    for op_type, part in batch:
        for place in (place for place in left if place[0] == _ALIASES.get(op_type, op_type)):
            table = tester.table(slot := place[1], part)
            if table is not None and {len(t) for t in found.values()} <= {len(table)}:
                left.remove(place)
                found[slot] = table
                while (maker := program.makers.get(slot)) and maker.type in RESHAPING:
                    if tester.has_rows(slot := maker.inputs[0]):
                        found[slot] = table
                break
    return {} if any(slot in tester.before_predictions for _, slot in left) else found


class _PassComparison:
    def __init__(
        self,
        tester: ModelTester,
        inference: Rewrites,
        one: Pass,
        tables: Tables,
        kept: Tables,
        level: float,
    ) -> None:
        self._level = level
        self._tester, self._inference, self._pass, self._kept = tester, inference, one, kept
        self._tables, self._rows = tables, len(next(iter(tables.values())))
        self._lines = list(tester.hyperparameters.sites.of_stack(one.stack).frames)
        inputs = (slot for slot in tables if slot in tester.before_predictions)
        self._input = max(inputs, key=lambda slot: tables[slot].shape[1])
        self._target = tester.model.heads[0].targets
        self._trained = tester.tables_of(tester.batches, {*tables, self._target})

    def evaluation(self) -> Evaluation:
        tester, slot = self._tester, self._input
        own, trained = (t[slot].astype(float) for t in (self._tables, self._trained))
        is_amount = tester.model.program.specs[slot].dtype.is_floating
        found = Evaluation(
            self._pass.kind,
            line=self._own_line(),
            rows=self._rows,
            span=_span(own),
            trained_span=_span(trained),
            ratio=_size(own) / _size(trained) if is_amount and _size(trained) else 1.0,
            width=own.shape[1],
            is_array=self._pass.is_complete,
        )
        if self._has_targets and self._rows >= _FEWEST_ROWS:
            found = self._scored(found)
        elif 1 / _OTHER_SCALE < found.ratio < _OTHER_SCALE:
            return found
        return self._with_lines(found)

    def _own_line(self) -> Frame | None:
        """The innermost that training does not run too."""
        shared = {line[:2] for line in self._tester.lines}
        own = (line for line in self._lines if line[:2] not in shared)
        return next(own, self._lines[-1] if self._lines else None)

    @property
    def _has_targets(self) -> bool:
        model = self._tester.model
        behind = model.program.behind((head.targets for head in model.heads), until=self._tables)
        return (behind & model.structure.data_leaves) <= self._tables.keys()

    def _performance(self, tables: Tables) -> Performance:
        batches = self._tester.batches_of(tables)
        return self._tester.performance(batches, self._inference, self._rows, self._level)

    def _scored(self, found: Evaluation) -> Evaluation:
        tester = self._tester
        performance = self._performance(self._tables)
        remedies = []
        if mean_error_of(performance) > self._level:
            remedies = [Remedy(name, self._performance(t)) for name, t in self._other_forms()]  # type: ignore[arg-type]
        least = min((mean_error_of(one.standing) for one in remedies), default=0.0)
        targets = self._tables.get(self._target)
        if targets is None:
            targets = tester.tables_of(tester.batches_of(self._tables), [self._target])[
                self._target
            ]
        new, distance = self._classes(targets)
        own, trained = (t[self._input].astype(float) for t in (self._tables, self._trained))
        shift = np.abs(own.mean(0) - trained.mean(0)).mean() / (trained.std(0).mean() or 1.0)
        is_near = shift < _SMALL_SHIFT and distance < _SMALL_SHIFT
        return replace(
            found,
            standing=performance,
            # Of those that do about as well, the plainest.
            remedy=next(
                (one for one in remedies if mean_error_of(one.standing) <= least + _AS_WELL),
                None,
            ),
            new_classes=new,
            is_like_training=bool(is_near and _LEAST_RATIO < found.ratio < _GREATEST_RATIO),
            trained_on=self._trained_on(),
        )

    def _other_forms(self) -> Iterator[tuple[str, Tables]]:
        tester, slot = self._tester, self._input
        own, trained = (t[slot].astype(float) for t in (self._tables, self._trained))
        shape = tester.row_shape(slot)

        def giving(table: Array, *slots: Slot) -> Tables:
            twins = (s for s, t in self._tables.items() if any(t is self._tables[o] for o in slots))
            return self._tables | dict.fromkeys(twins, table.reshape(len(table), -1))

        if (renumbered := self._renumbered()) is not None:
            yield "classes", giving(renumbered, self._target)
        if tester.model.program.specs[slot].dtype.is_floating:
            yield "scale", giving(_rescaled(own, trained, None), slot)
            if len(shape) == 1 and 1 < shape[0] <= _MOST_COLUMNS:
                marks = (
                    self._column_signatures(tables) for tables in (self._tables, self._trained)
                )
                yield "order", giving(own[:, _matched_columns(*marks)], slot)
            here, there = (table.reshape(-1, shape[-1] if shape else 1) for table in (own, trained))
            yield "columns", giving(_rescaled(here, there, 0).reshape(own.shape), slot)
        rows = own.reshape(len(own), *shape)
        if len(shape) > 1 and shape[0] == shape[1]:
            yield "transposed", giving(rows.swapaxes(1, 2), slot)
        if len(shape) == 3 and shape[-1] == 3:
            yield "reversed", giving(rows[..., ::-1], slot)
        if tester.model.labels[0] == "real" and self._target in self._tables:
            own, trained = (t[self._target].astype(float) for t in (self._tables, self._trained))
            if (
                not 1 / _OTHER_TARGET_SCALE
                < own.std() / (trained.std() or 1.0)
                < _OTHER_TARGET_SCALE
            ):
                yield "targets", giving(_rescaled(own, trained, None), self._target)

    def _renumbered(self) -> Array | None:
        """The targets, each class under the number that the model mostly gives it."""
        tester, table = self._tester, self._tables.get(self._target)
        if table is None or (own := stream.classes_in(tester, table)) is None:
            return None
        seen = tester.model.evaluate_with(
            tester.weights, tester.batches_of(self._tables), self._inference
        )
        scores, given = (a[0].reshape(len(a[0]), -1) for a in (seen.predictions, seen.targets))
        middle = 0.0 if tester.model.heads[0].takes == "logits" else 0.5
        guesses = scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > middle).astype(int)
        if (classes := stream.classes_in(tester, given)) is None or len(classes) != len(guesses):
            return None
        numbers = {one: np.bincount(guesses[classes == one]).argmax() for one in np.unique(classes)}
        if len(set(numbers.values())) < max(len(numbers), 2):
            return None
        new = np.array([numbers.get(one, one) for one in own], int)
        return new[:, None] if table.shape[1] == 1 else np.eye(table.shape[1])[new]

    def _column_signatures(self, tables: Tables) -> Array:
        """For each input column: some quantiles, and how it varies with the targets."""
        inputs = tables[self._input].astype(float)
        marks = np.quantile(inputs, (0.1, 0.5, 0.9), axis=0).T
        if self._target not in self._tables:
            return marks
        targets = tables[self._target].astype(float)[:, :_MOST_TARGETS]
        if self._tester.model.labels[0] == "indices":
            targets = targets[:, :1] == np.arange(_MOST_TARGETS)
        targets = (targets - targets.mean(0)) / np.where(targets.std(0) > 0, targets.std(0), 1.0)
        return np.hstack([marks, 3 * (inputs - inputs.mean(0)).T @ targets / len(inputs)])

    def _classes(self, targets: Array) -> tuple[float, float]:
        """The share of rows whose class is new, and how far the two mixtures are apart."""
        own = stream.classes_in(self._tester, targets)
        trained = stream.classes_in(self._tester, self._kept[self._target])
        if own is None or trained is None:
            return 0.0, 0.0
        known = np.union1d(own, trained)
        here, there = ((one[:, None] == known).mean(axis=0) for one in (own, trained))
        # Among many classes, a sample of rows lacks the rare ones by chance.
        is_new = (there < here / _NEW_CLASS) & (here * len(trained) >= _EXPECTED_ROWS)
        is_new |= (here == 1) & (there < _MINORITY) & (len(own) >= 2 * _EXPECTED_ROWS)
        return float(here[is_new].sum()), float(np.abs(here - there).sum() / 2)

    def _trained_on(self) -> float:
        slots = self._tester.inputs
        inputs = [self._kept[slot] for slot in slots]
        keys = stream.keys_of(inputs)
        if not self._tables.keys() >= set(slots) or stream.can_repeat_by_chance(inputs, keys):
            return 0.0
        trained = set(keys)
        counts = Counter(stream.keys_of([self._tables[slot] for slot in slots]))
        shared = [count for key, count in counts.items() if key in trained]
        # A discrete row that repeats within validation is a common one, and training has its own.
        return (shared.count(1) if stream.is_discrete(inputs) else sum(shared)) / counts.total()

    def _with_lines(self, found: Evaluation) -> Evaluation:
        tester, is_validation = self._tester, self._pass.kind == "validation"
        tables = [self._tables[s] for s in (self._input, self._target) if s in self._tables]
        held = [tester.holder(table, self._lines, is_validation) for table in tables]
        held += [None] * (2 - len(held))
        held.append(tester.holder(self._trained[self._input], tester.lines))
        if held[0] and held[2]:  # An array that training is made from is not at fault.
            behind = pipeline.lineage(filter(None, [held[2][0].value]))
            if held[0][0].value in behind:
                held[0] = None
        lines: list[Frame | None] = [one and frames.frame_of(one[0].statement) for one in held]
        names = [one[0].name for one in held[:2] if one]
        return replace(
            found,
            inputs=lines[0],
            targets=lines[1],
            trained_inputs=lines[2],
            pipeline=pipeline.describe(self._lines, names, is_validation),
        )


def _span(table: Array) -> Span:
    return Span(*map(float, (table.min(), table.max(), table.mean(), table.std())))


def _size(table: Array) -> float:
    return float(np.sqrt(np.square(table).mean()))


def _rescaled(own: Array, trained: Array, axis: int | None) -> Array:
    deviation = np.where(own.std(axis) > 0, own.std(axis), 1.0)
    return (own - own.mean(axis)) / deviation * trained.std(axis) + trained.mean(axis)


def _matched_columns(own: Array, trained: Array) -> list[int]:
    """For each training column, the free one whose marks are most like its own."""
    order: list[int] = []
    for wanted in trained:
        distances = np.abs(own - wanted).sum(axis=1)
        distances[order] = np.inf
        order.append(int(distances.argmin()))
    return order
