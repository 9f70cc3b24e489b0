"""The step with a change made to it, and how any weights do on it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from gradviz.analysis.runs.measures import FEWEST_SCORED_ROWS, most_error_of
from gradviz.capture.compat.aliases import Nest
from gradviz.capture.copies import alignment, heads, hidden_layers, scoring, stuck_units
from gradviz.capture.copies.pool import pool_for, varying_slots
from gradviz.capture.copies.scoring import Labels
from gradviz.capture.copies.step_structure import StepStructure
from gradviz.capture.copies.term_finder import LossTerm
from gradviz.capture.execute.arrays import Array
from gradviz.capture.execute.program import Rewrite, Rewrites, Slot, Values
from gradviz.capture.execute.run_step import RunStep
from gradviz.model.graph import Graph
from gradviz.model.run import Change
from gradviz.model.scores import Performance

_ACTIVATIONS = {
    "": tf.identity,
    "sigmoid": tf.sigmoid,
    "softmax": tf.nn.softmax,
    "relu": tf.nn.relu,
    "leaky_relu": tf.nn.leaky_relu,
}
_MOST_TERMS, _MOST_HEADS = 6, 6  # More would not fit into a report's table.
_MOST_JUDGED_STEPS = 64  # of a small model; more where each has only a row or two
_SPOT_CHECKED_STEPS = 12  # of a small model
_TINY_BATCH = 4  # rows; three times as many of such batches are judged
_UNCOMPILED_BATCHES = 4  # Without a graph, each batch costs far more.
_MOST_COMPILED_COST = 150  # A dearer step is run too seldom for its trace to pay.
_FEW_BATCHES, _FEW_ROWS = 8, 128  # enough to tell the scale of the data
_WORTH_TRACING = 64  # ops in all the judged batches; fewer run eagerly sooner than they are traced


class ChangeArguments(NamedTuple):
    """The numbers of a change. They are arguments, so that one trace serves many changes."""

    scalings: dict[Slot, tuple[tf.Tensor, tf.Tensor]]  # what is subtracted, and then divided by
    factors: tf.Tensor  # for each term


@dataclass(eq=False)
class ForwardResults:
    """What some batches gave."""

    loss: float
    predictions: list[Array]  # for each head
    targets: list[Array]
    weights: list[Array | None]  # of each prediction, where the loss has a mask or weights
    stuck: dict[int, float]  # by the weight


def structural_part(change: Change) -> Change:
    """The part of a change that needs a graph of its own."""
    return Change(activations=change.activations, losses=change.losses, hidden=change.hidden)


class ModelCopy:
    def __init__(
        self, step: RunStep, graph: Graph, weights: list[tf.Tensor], is_thorough: bool
    ) -> None:
        is_compiled = is_thorough and step.program.cost() < _MOST_COMPILED_COST
        self.step, self.program, self._is_compiled = step, step.program, is_compiled
        self.is_spot_check = False
        self.varying = varying = varying_slots(step)
        self.structure = structure = StepStructure(step, varying)
        self.heads = heads.find(structure, graph)[:_MOST_HEADS]
        self.terms, self.hidden = self._grouped(graph), hidden_layers.find(structure)
        affordable = (
            _MOST_JUDGED_STEPS * (3 if structure.rows < _TINY_BATCH else 1) / self.program.cost()
        )
        fewest = min(-(-_FEW_ROWS // max(structure.rows, 1)), _UNCOMPILED_BATCHES)
        self.most_batches = max(int(affordable), fewest) if is_thorough else _UNCOMPILED_BATCHES
        self.pool = pool_for(structure, varying, weights, is_thorough)
        self.offsets: dict[Slot, float] = {}  # what a layer adds to an input as it rescales it
        self._forwards: dict[Change, Callable[..., Nest]] = {}
        self._weightings = {head: alignment.Weighting(structure, head) for head in self.heads}
        wanted = {*structure.inputs, *(slot for head in self.heads for slot in head.weighed_by)}
        self.arrays = self._arrays(
            wanted, weights, self.pool.judged(self.pool.trained, self._few_batches)
        )
        self.arrays |= self._all_targets(weights)
        self._class_axes = {h: alignment.class_axis(h, self.arrays[h.targets]) for h in self.heads}
        self.targets = {head: self._scored_targets(head, weights) for head in self.heads}
        found = [(head, self._labels(head)) for head in self.heads]
        self.heads = [head for head, labels in found if labels]
        self.labels: list[Labels] = [labels for _, labels in found if labels]

    @contextmanager
    def spot_checked(self) -> Iterator[None]:
        """For a time, on as few rows as will tell. They are too few to trace for."""
        is_compiled, self._is_compiled, self.is_spot_check = self._is_compiled, False, True
        try:
            yield
        finally:
            self._is_compiled, self.is_spot_check = is_compiled, False
            self._forwards.clear()

    @property
    def sure_batches(self) -> int:
        """Those that every test gets. A spot check takes more only for a score that is in doubt."""
        if not self.is_spot_check:
            return self.most_batches
        fewest = -(-FEWEST_SCORED_ROWS // max(self.structure.rows, 1))
        return min(self.most_batches, max(fewest, int(_SPOT_CHECKED_STEPS / self.program.cost())))

    @property
    def _few_batches(self) -> int:
        return min(self.most_batches, max(_FEW_BATCHES, _FEW_ROWS // max(self.structure.rows, 1)))

    def _plan_of_all(self, slots: set[Slot]) -> Array:
        """Every kept row, as far as computing these slots for them is affordable."""
        most = int(4 * _MOST_JUDGED_STEPS / self.program.only(slots).cost())
        return self.pool.covering(max(most, self._few_batches))

    def _all_targets(self, weights: list[tf.Tensor]) -> dict[Slot, Array]:
        slots = {head.targets for head in self.heads}
        return self._arrays(slots, weights, self._plan_of_all(slots))

    def _scored_targets(self, head: heads.Head, weights: list[tf.Tensor]) -> scoring.Targets:
        """Those of all kept rows that the loss does not mask out, with their classes last."""
        weighting, structure = self._weightings[head], self.structure
        if not weighting.is_present:
            return scoring.Targets(self._classes_last(head, self.arrays[head.targets]), None)
        slots = {head.targets, *weighting.needs}
        pairs = []
        for values in self._runs(slots, weights, self._plan_of_all(slots)):
            own, truth = weighting.of(values), values[head.targets]
            pairs.append(
                (
                    alignment.rows_first(truth, structure),
                    alignment.for_each_element(own, truth, structure),
                )
            )
        truth, own = (
            self._classes_last(head, np.concatenate(side)) for side in zip(*pairs, strict=True)
        )
        return scoring.Targets(truth, own)

    def _classes_last(self, head: heads.Head, array: Array) -> Array:
        return np.moveaxis(array, self._class_axes[head], -1)

    def shape_of(self, head: heads.Head) -> tuple[int, ...]:
        """That of one batch of its predictions, as they are scored."""
        like = np.broadcast_to(0.0, self.program.specs[head.predictions].shape)
        return tuple(self._classes_last(head, alignment.rows_first(like, self.structure)).shape)

    def _labels(self, head: heads.Head) -> Labels | None:
        truth = self.targets[head].counted()
        per_batch = max(self.program.specs[head.targets].size, 1)
        first, *rest = self.shape_of(head)
        like = np.broadcast_to(0.0, (first * (truth.size // per_batch), *rest))
        return scoring.labels_in(truth, like, head)

    def _grouped(self, graph: Graph) -> list[list[LossTerm]]:
        """All penalties on the weights are one term, and so are many from one line."""
        parts, groups = self.structure.parts, dict[object, list[LossTerm]]()
        is_many = sum(part.slot in self.structure.data for part in parts) > _MOST_TERMS
        for part in parts:
            maker = self.program.makers.get(part.slot)
            line = graph.ops[maker.op].site.line if maker and maker.op is not None else None
            key = (
                (line if is_many else part.slot) if part.slot in self.structure.data else "penalty"
            )
            groups.setdefault(key, []).append(part)
        return list(groups.values())

    def term_of(self, head: heads.Head) -> int:
        part = self.structure.parts[head.part]
        return next(index for index, group in enumerate(self.terms) if part in group)

    def _runs(self, slots: set[Slot], weights: list[tf.Tensor], plan: Array) -> Iterator[Values]:
        named, needed = dict(zip(self.step.weights, weights, strict=True)), self.program.only(slots)
        return (needed.run({**self.pool.batch(row, n), **named}, n) for n, row in enumerate(plan))

    def _arrays(self, slots: set[Slot], weights: list[tf.Tensor], plan: Array) -> dict[Slot, Array]:
        runs = [{s: values[s] for s in slots} for values in self._runs(slots, weights, plan)]
        return {slot: self._joined([values[slot] for values in runs]) for slot in slots}

    def _joined(self, tensors: list[tf.Tensor]) -> Array:
        return np.concatenate([alignment.rows_first(one, self.structure) for one in tensors])

    def arguments_for(self, change: Change) -> ChangeArguments:
        scalable = [h.targets for h in self.heads if h.family in ("distance", "binary")]
        chosen = {self.structure.inputs[index]: how for index, how in change.inputs}
        chosen.update((self.heads[index].targets, how) for index, how in change.targets)
        arrays = self.arrays | {head.targets: self.targets[head].counted() for head in self.heads}
        numbers = {slot: scoring.shift_and_scale(arrays[slot], how) for slot, how in chosen.items()}
        for slot in (slot for slot, how in chosen.items() if how == "undivided"):
            numbers[slot] = self.offsets.get(slot, 0.0) * (1 - 1 / 255), 1 / 255
        for slot in (self.heads[index].targets for index in change.labels):
            numbers[slot] = arrays[slot].min(), np.ptp(arrays[slot])
        scalings = {}
        for slot in (*self.structure.inputs, *scalable):
            spec = self.program.specs[slot]
            dtype = spec.dtype if spec.dtype.is_floating else tf.float32
            columns = self.arrays[slot].shape[1:][-1:]
            # Where examples stand in columns, each row has numbers of its own.
            is_last = alignment.row_axis(spec.shape, self.structure) == len(spec.shape) - 1 > 0
            shift, scale = (
                np.broadcast_to(number, columns).reshape(columns + (1,) * is_last)
                for number in numbers.get(slot, (0.0, 1.0))
            )
            scalings[slot] = tf.constant(shift, dtype), tf.constant(scale, dtype)
        factors = [dict(change.factors).get(index, 1.0) for index in range(len(self.terms))]
        return ChangeArguments(scalings, tf.constant(factors, tf.float32))

    def run(
        self,
        weights: list[tf.Tensor],
        batch: Values,
        step: tf.Tensor,
        arguments: ChangeArguments,
        change: Change,
        replaced: Rewrites | None = None,
        wanted: Iterable[Slot] | None = None,
    ) -> Values:
        rewrites: dict[Slot, Rewrite] = {
            s: partial(_scaled, *pair) for s, pair in arguments.scalings.items()
        }
        for index, group in enumerate(self.terms if len(self.terms) > 1 else ()):
            rewrites.update(
                (part.slot, partial(_times, arguments.factors[index])) for part in group
            )
        for index, name in change.activations:
            head = self.heads[index]
            slot = head.activation.outputs[0] if head.activation else head.predictions
            before = head.activation.inputs[0] if head.activation else None
            rewrites[slot] = partial(_activated, name, before)
        for index, name in change.hidden:
            slot, activation, _ = self.hidden[index]
            rewrites[slot] = partial(_activated, name, activation.inputs[0] if activation else None)
        for index, _ in change.losses:  # The other terms stay, as they do after the patch.
            guess, terms = (
                self.heads[index].predictions,
                (part.slot for part in self.structure.parts),
            )
            rewrites.update((s, _zeroed) for s in terms if guess in self.program.behind([s]))
        # A batch may stand in for what the program would compute.
        rewrites.update(
            (s, partial(_replaced_by, batch[s])) for s in batch if s in self.program.makers
        )
        given = {**batch, **dict(zip(self.step.weights, weights, strict=True))}
        values = self.program.run(given, step, {**rewrites, **(replaced or {})}, wanted=wanted)
        for index, family in change.losses:
            head = self.heads[index]
            guess = values[head.activation.inputs[0] if head.activation else head.predictions]
            each = _standard_loss(family, values[head.targets], guess)
            if (weighting := self._weightings[head]).is_present:
                own = tf.cast(weighting.of(values), each.dtype)
                own = tf.reshape(own / tf.reduce_mean(own), [-1, 1])
                each = tf.math.multiply_no_nan(tf.reshape(each, [tf.size(own), -1]), own)
            others = values[self.step.loss] if len(self.terms) > 1 else tf.zeros([], each.dtype)
            values[self.step.loss] = others + tf.cast(tf.reduce_mean(each), others.dtype)
            values[head.predictions] = guess
        return values

    def _scored_slots(self) -> Iterator[Slot]:
        yield self.step.loss
        yield from (activation.outputs[0] for activation in self.structure.hidden.values())
        for head in self.heads:
            yield from (head.predictions, head.targets, *self._weightings[head].needs)
            yield from head.activation.inputs if head.activation else ()

    def _forward(
        self,
        change: Change,
        weights: list[tf.Tensor],
        batch: Values,
        step: tf.Tensor,
        arguments: ChangeArguments,
        replaced: Rewrites | None = None,
    ) -> Nest:
        values = self.run(weights, batch, step, arguments, change, replaced, self._scored_slots())
        pairs = [
            (
                values[head.predictions],
                values[head.targets],
                own.of(values) if own.is_present else None,
            )
            for head, own in ((head, self._weightings[head]) for head in self.heads)
        ]
        hidden = self.structure.hidden.items()
        return (
            values[self.step.loss],
            pairs,
            {w: stuck_units.responsive_share(i.type, values[i.outputs[0]]) for w, i in hidden},
        )

    def evaluate(
        self, weights: list[tf.Tensor], batches: list[Values], change: Change, level: float = 0.0
    ) -> ForwardResults:
        """A spot check ends early once the remaining error is plainly below `level`."""
        kind = structural_part(change)
        if kind not in self._forwards:
            forward: Callable[..., Nest] = partial(self._forward, kind)
            is_worth_it = (
                self._is_compiled
                and len(self.program.instructions) * self.most_batches > _WORTH_TRACING
            )
            self._forwards[kind] = tf.function(forward, autograph=False) if is_worth_it else forward
        arguments, forward = self.arguments_for(replace(change, factors=())), self._forwards[kind]
        numbered = enumerate(batches, 1)
        results = (forward(weights, batch, tf.constant(-n), arguments) for n, batch in numbered)
        return self._until_below(level, results)

    def evaluate_with(
        self,
        weights: list[tf.Tensor],
        batches: list[Values],
        replaced: Rewrites,
        level: float = 0.0,
    ) -> ForwardResults:
        """Eagerly, since a trace would serve only these few batches."""
        arguments, numbered = self.arguments_for(Change()), enumerate(batches, 1)
        forward = partial(self._forward, Change(), weights)
        return self._until_below(level, (forward(b, -n, arguments, replaced) for n, b in numbered))

    def _until_below(self, level: float, results: Iterator[Nest]) -> ForwardResults:
        taken = list(islice(results, self.sure_batches if self.is_spot_check else None))
        while True:
            seen = self._seen(taken)
            if self.is_spot_check and self._is_plainly_below(level, seen):
                return seen
            if (another := next(results, None)) is None:
                return seen
            taken.append(another)

    def _is_plainly_below(self, level: float, seen: ForwardResults) -> bool:
        scores = self.performance(seen, self.pool.rows, Change()).scores
        return all(most_error_of(score) < level for score in scores)

    def _seen(self, results: list[Nest]) -> ForwardResults:
        losses, pairs, responses = zip(*results, strict=True)
        stuck = {
            weight: stuck_units.stuck_share(activation.type, [one[weight] for one in responses])
            for weight, activation in self.structure.hidden.items()
        }
        seen = ForwardResults(float(np.mean([float(loss) for loss in losses])), [], [], [], stuck)
        for head, compared in zip(self.heads, zip(*pairs, strict=True), strict=True):
            guesses, truths, owns = map(list, zip(*compared, strict=True))
            seen.predictions.append(self._classes_last(head, self._joined(guesses)))
            seen.targets.append(self._classes_last(head, self._joined(truths)))
            each = map(partial(alignment.for_each_element, structure=self.structure), owns, guesses)
            has_weights = self._weightings[head].is_present
            seen.weights.append(
                self._classes_last(head, np.concatenate([*each])) if has_weights else None
            )
        return seen

    def constant_loss(self, weights: list[tf.Tensor], batches: list[Values]) -> float | None:
        """The loss if each prediction is the mean of its batch's."""
        if not self.heads or self.structure.rows < 2:
            return None

        def averaged(tensor: tf.Tensor, _: Values) -> tf.Tensor:
            axis = alignment.row_axis(tuple(tensor.shape), self.structure)
            return tf.broadcast_to(tf.reduce_mean(tensor, axis, keepdims=True), tensor.shape)

        replaced, arguments = (
            {h.predictions: averaged for h in self.heads},
            self.arguments_for(Change()),
        )
        loss = self.step.loss
        runs = (self.run(weights, one, 0, arguments, Change(), replaced, [loss]) for one in batches)
        return float(np.mean([float(values[loss]) for values in runs]))

    def batches(self, among: Array) -> list[Values]:
        plan = self.pool.judged(among, self.most_batches)
        return [self.pool.batch(row, number) for number, row in enumerate(plan)]

    @cached_property
    def trained_batches(self) -> list[Values]:
        return self.batches(self.pool.trained)

    def performance(self, seen: ForwardResults, rows: int, change: Change) -> Performance:
        takes = [head.takes for head in self.heads]
        for index, family in change.losses:
            takes[index] = "logits" if family == "binary" else "values"
        found = []
        for index, (head, labels) in enumerate(zip(self.heads, self.labels, strict=True)):
            guess, truth = seen.predictions[index], seen.targets[index]
            is_binary = (index, "binary") in change.losses
            labels = "many-hot" if is_binary and labels == "one-hot" else labels
            # A change of the targets' scale makes those of the other rows of no use.
            is_rescaled = index in change.labels or index in dict(change.targets)
            judged = scoring.LossInputs(guess, truth, seen.weights[index], min(rows, len(guess)))
            every = None if is_rescaled else self.targets[head]
            found.append(scoring.score(judged, labels, takes[index], every, head.direction))
        return Performance(seen.loss, tuple(found))


def _scaled(shift: tf.Tensor, scale: tf.Tensor, tensor: tf.Tensor, _: Values) -> tf.Tensor:
    return tf.cast((tf.cast(tensor, shift.dtype) - shift) / scale, tensor.dtype)


def _replaced_by(given: tf.Tensor, *_: object) -> tf.Tensor:
    return given


def _zeroed(tensor: tf.Tensor, _: Values) -> tf.Tensor:
    return tf.zeros_like(tensor)


def _times(factor: tf.Tensor, tensor: tf.Tensor, _: Values) -> tf.Tensor:
    return tensor * tf.cast(factor, tensor.dtype)


def _activated(name: str, before: Slot | None, tensor: tf.Tensor, values: Values) -> tf.Tensor:
    return _ACTIVATIONS[name](tensor if before is None else values[before])


def _standard_loss(family: str, targets: tf.Tensor, guess: tf.Tensor) -> tf.Tensor:
    """For each example. A cross-entropy takes `guess` for logits."""
    if family == "classes" and targets.shape[1:] == guess.shape[1:]:  # They are one-hot.
        return tf.nn.softmax_cross_entropy_with_logits(tf.cast(targets, guess.dtype), guess)
    shape = tf.shape(guess)[:-1] if family == "classes" else tf.shape(guess)
    truth = tf.reshape(tf.cast(targets, guess.dtype), shape)
    if family == "classes":
        return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(truth, tf.int32), guess)
    if family == "binary":
        return tf.nn.sigmoid_cross_entropy_with_logits(truth, guess)
    return tf.square(guess - truth)
