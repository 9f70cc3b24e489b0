"""The data that copies train on, and the rows that are kept from them, to judge them by."""

from __future__ import annotations

from collections import Counter

import numpy as np
import tensorflow as tf

from gradviz.capture.copies.step_structure import StepStructure
from gradviz.capture.execute.arrays import Array
from gradviz.capture.execute.program import Slot, Values
from gradviz.capture.execute.run_step import RunStep

# A quarter is held out, and less than this would leave too little to judge by.
_FEWEST_TO_SPLIT, _FEWEST_BATCHES_TO_SPLIT = 64, 8
_JUDGED_ROWS = 512  # On so many, an accuracy has a standard error of about 2% at most.
_DRAWN_BATCHES = 16  # to judge by, where the step draws its own data
_GAIN_FROM_COUNTS = 0.05  # An accuracy that is off by less changes no verdict.
_UNEVEN = 3  # as variance over mean, which is at most 1 for counts of rows that are drawn alike
_SAME_LOSS = 2e-5  # relative; another order of a sum in float32 changes only its rounding


def varying_slots(step: RunStep) -> set[Slot]:
    """Those whose values are not the same in every batch."""
    first, *others = step.batches
    return {
        slot
        for position, slot in enumerate(step.given)
        if slot >= 0
        and first[position].dtype != tf.variant
        and any(_differ(first[position], batch[position]) for batch in others)
    }


def _differ(one: tf.Tensor, other: tf.Tensor) -> bool:
    return one is not other and _bytes(one.numpy()) != _bytes(other.numpy())


def _bytes(array: Array) -> bytes:
    array = np.asarray(array)
    return repr(array.tolist()).encode() if array.dtype == object else array.tobytes()


def _take(table: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """`tf.gather` spends more time on its arguments than the op takes."""
    return tf.raw_ops.GatherV2(params=table, indices=indices, axis=0)


def _counts_matter(rows: list[tuple[int, ...]], inputs: list[int]) -> bool:
    """Whether how often a row occurs is part of the data, as with categories or pairs of words.

    Otherwise rows only come again with the epochs, and repeats would leak into the held-out ones.
    A row is the hashes of its parts, and `inputs` are the places of those that the model reads.
    """
    counts = Counter(rows)
    commonest: Counter[tuple[int, ...]] = Counter()
    for row, count in counts.items():
        given = tuple(row[place] for place in inputs)
        commonest[given] = max(commonest[given], count)
    # These are the best accuracies that any model could have, with the repeats and without.
    gain = commonest.total() / len(rows) - len(commonest) / len(counts)
    times = np.array(list(counts.values()))
    return bool(inputs and gain > _GAIN_FROM_COUNTS) or times.var() > _UNEVEN * times.mean()


class DataPool:
    """Batches are drawn from the different rows, if the loss treats all rows alike.

    Otherwise they are the kept batches as they are. Either way a batch is a list of indices.
    """

    def __init__(self, structure: StepStructure, varying: set[Slot], row_slots: list[Slot]) -> None:
        self._step = step = structure.step
        self.size = size = max(structure.rows, 1)
        position = {slot: index for index, slot in enumerate(step.given)}
        self.fixed = {s: step.batches[-1][i] for s, i in position.items() if s >= 0}
        self.by_batch = {
            slot: tf.stack([batch[position[slot]] for batch in step.batches])
            for slot in varying - set(row_slots)
        }
        self.by_row: Values = {}
        count = len(step.batches) if varying else 1
        if row_slots:
            known = {**step.program.constants, **self.fixed}
            tables = {
                slot: np.concatenate([batch[position[slot]] for batch in step.batches])
                if varying and slot in position
                else known[slot].numpy()
                for slot in row_slots
            }
            hashes = {slot: [hash(_bytes(row)) for row in table] for slot, table in tables.items()}
            keys = list(zip(*hashes.values(), strict=True))
            different = list({key: index for index, key in enumerate(keys)}.values())
            inputs = [index for index, slot in enumerate(hashes) if slot in structure.input_leaves]
            keeps_repeats = len(different) < _FEWEST_TO_SPLIT or _counts_matter(keys, inputs)
            chosen = list(range(len(keys))) if keeps_repeats else different
            self.by_row = {slot: tf.constant(table[chosen]) for slot, table in tables.items()}
            self.rows, count = len(different), len(chosen)
            self.holds_out = self.rows >= _FEWEST_TO_SPLIT
        else:
            self.rows = count * size
            self.holds_out = count >= _FEWEST_BATCHES_TO_SPLIT
        order = np.random.default_rng(0).permutation(count)
        split = min(count // 4, _JUDGED_ROWS) if self.holds_out else 0
        self.trained, self.held_out = order[split:], order[:split] if split else order

    def draw_afresh(self) -> None:
        """The step draws its own data, so any number of batches can be had, all unseen."""
        self.trained = self.held_out = np.zeros(_DRAWN_BATCHES, np.int64)
        self.holds_out, self.rows = True, _DRAWN_BATCHES * self.size

    def batch(self, indices: tf.Tensor, step: tf.Tensor) -> Values:
        """`indices` is one row of a plan."""
        number = step % len(self._step.batches) if self.by_row else indices[0]
        given = {slot: _take(table, number) for slot, table in self.by_batch.items()}
        given.update((slot, _take(table, indices)) for slot, table in self.by_row.items())
        return {**self.fixed, **given}

    def kept(self, number: int) -> Values:
        """One of the run's own batches."""
        pairs = zip(self._step.given, self._step.batches[number], strict=True)
        return {slot: tensor for slot, tensor in pairs if slot >= 0}

    def plan(self, steps: int, one_batch: bool = False, seed: int = 0) -> Array:
        """The indices for each step of a copy: epoch after epoch, each in another order."""
        width, random = self.size if self.by_row else 1, np.random.default_rng(1 + seed)
        if one_batch:
            return np.tile(np.resize(self.trained, width), (steps, 1))
        epochs = -(-steps * width // len(self.trained))
        order = np.concatenate([random.permutation(self.trained) for _ in range(epochs)])
        return order[: steps * width].reshape(steps, width)

    def covering(self, most: int) -> Array:
        """A plan of all the rows, trained on or not, in at most so many batches."""
        every = np.concatenate([self.trained, self.held_out]) if self.holds_out else self.trained
        width = self.size if self.by_row else 1
        return np.resize(every, (max(min(len(every) // width, most), 1), width))

    def judged(self, among: Array, most: int) -> Array:
        """A plan that covers these rows or batches, or enough of them."""
        width = self.size if self.by_row else 1
        wanted = min(-(-_JUDGED_ROWS // max(self.size, 1)), most)
        batches = max(min(-(-len(among) // width), wanted), 1)
        return np.resize(among, (batches, width))


def pool_for(
    structure: StepStructure, varying: set[Slot], weights: list[tf.Tensor], is_thorough: bool
) -> DataPool:
    specs = structure.program.specs
    varying = varying & structure.used
    leaves = sorted(structure.data_leaves)
    rows = [slot for slot in leaves if specs[slot].shape[:1] == (structure.rows,)]
    is_by_row = rows and structure.rows > 1 and not structure.is_in_columns
    if is_by_row and is_thorough and _treats_rows_alike(structure, rows, weights):
        return DataPool(structure, varying, rows)
    pool = DataPool(structure, varying, [])
    if structure.rows and not leaves:
        pool.draw_afresh()
    return pool


def _treats_rows_alike(
    structure: StepStructure, rows: list[Slot], weights: list[tf.Tensor]
) -> bool:
    """Whether another order of the rows gives the same loss. A graph's edges would not."""
    step, program, count = structure.step, structure.program, structure.rows
    if any(instruction.is_draw for instruction in program.instructions):
        return all(program.specs[slot].shape[:1] == (count,) for slot in structure.data_leaves)
    pairs = zip(step.given, step.batches[-1], strict=True)
    given = {s: t for s, t in pairs if s >= 0} | dict(zip(step.weights, weights, strict=True))
    known, order = {**program.constants, **given}, np.roll(np.arange(count), 1)
    order[: count // 2] = order[: count // 2][::-1]
    mixed = {**given, **{slot: tf.gather(known[slot], order) for slot in rows}}
    try:
        runs = (program.run(values, wanted=[step.loss]) for values in (given, mixed))
        before, after = (float(values[step.loss]) for values in runs)
    except tf.errors.InvalidArgumentError:  # They are no rows, but the bounds of a slice.
        return False
    return bool(np.isclose(before, after, rtol=_SAME_LOSS, equal_nan=True))
