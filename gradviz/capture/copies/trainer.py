"""Trains copies of a model. The whole loop runs in one graph, a few dozen steps at a call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import tensorflow as tf

from gradviz.capture.copies import adam
from gradviz.capture.copies.model_copy import ChangeArguments, ModelCopy, structural_part
from gradviz.capture.copies.update_rule import UpdateRule
from gradviz.capture.execute.program import Values
from gradviz.model.run import Change, Experiment

_STEPS_PER_CALL = 100  # steps of a small model between two looks at the clock, and at Ctrl-C
_DRAWS_APART = 1_000_003  # steps; so no two seeds share a draw
_MOST_KEPT_WEIGHTS = 4_000_000  # in all the loops that are kept for other copies


class _TrainingLoop:
    """Fresh variables, an optimizer for them, and the graph that trains them."""

    def __init__(
        self, model: ModelCopy, rule: UpdateRule, weights: list[tf.Tensor], change: Change
    ) -> None:
        self.variables = [tf.Variable(weight) for weight in weights]
        self._model, self._change = model, change
        if change.uses_adam:
            self._apply = adam.bind(self.variables, [move.slope != 0 for move in rule.moves])
        else:
            self._apply = rule.bind(self.variables, change)
        width = model.pool.plan(1).shape[1]
        specs = (
            tf.TensorSpec([None, width], tf.int64),
            tf.TensorSpec([None], tf.float32),
            tf.TensorSpec([], tf.int32),
            tf.TensorSpec([], tf.float32),
            tf.nest.map_structure(tf.TensorSpec.from_tensor, model.arguments_for(change)),
        )
        self.steps = tf.function(self._steps, autograph=False).get_concrete_function(*specs)
        own = {id(variable) for variable in self.variables}
        self._state = [(v, v.read_value()) for v in self.steps.variables if id(v) not in own]

    def restart(self, weights: list[tf.Tensor]) -> None:
        for variable, value in (*zip(self.variables, weights, strict=True), *self._state):
            variable.assign(value)

    def _steps(
        self,
        plan: tf.Tensor,
        rates: tf.Tensor,
        first: tf.Tensor,
        gain: tf.Tensor,
        arguments: ChangeArguments,
    ) -> tf.Tensor:
        model = self._model

        def step(turn: tf.Tensor, losses: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            batch = model.pool.batch(plan[turn], first + turn)
            weights = [variable.read_value() for variable in self.variables]
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(weights)
                loss = model.run(weights, batch, first + turn, arguments, self._change)[
                    model.step.loss
                ]
            found = tape.gradient(
                loss, weights, tf.cast(gain, loss.dtype), tf.UnconnectedGradients.ZERO
            )
            self._apply([tf.convert_to_tensor(gradient) for gradient in found], rates[turn])
            return turn + 1, losses.write(turn, tf.cast(loss, tf.float32))

        count = tf.shape(rates)[0]
        start = (0, tf.TensorArray(tf.float32, count))
        _, losses = tf.while_loop(lambda turn, _: turn < count, step, start, parallel_iterations=1)
        return losses.stack()


class Trainer:
    def __init__(
        self, model: ModelCopy, rule: UpdateRule, first: list[tf.Tensor], replicas: int
    ) -> None:
        self._model, self._rule, self._first, self._replicas = model, rule, first, replicas
        self._loops: dict[Change, _TrainingLoop] = {}

    @cached_property
    def _judged(self) -> list[tuple[list[Values], int]]:
        """The batches that copies train on and those that are held out, with their rows."""
        model, pool = self._model, self._model.pool
        return [
            (model.batches(among), len(among) * (1 if pool.by_row else pool.size))
            for among in ([pool.trained, pool.held_out] if pool.holds_out else [pool.trained])
        ]

    def train(self, change: Change, steps: int, check_in: Callable[[], None]) -> Experiment:
        """`check_in` is called after every few steps, and may raise to stop."""
        model, rule = self._model, self._rule
        kind = replace(
            structural_part(change),
            settings=change.settings,
            unclipped=change.unclipped,
            descends=change.descends,
            uses_adam=change.uses_adam,
        )
        if kind not in self._loops:
            if (
                len(self._loops) * sum(w.shape.num_elements() for w in self._first)
                > _MOST_KEPT_WEIGHTS
            ):
                self._loops.clear()
            self._loops[kind] = _TrainingLoop(model, rule, self._first, kind)
        loop = self._loops[kind]
        loop.restart(self._start(change))
        count = steps if change.descends else max(round(steps * rule.per_step), 1)
        plan, rates = (
            model.pool.plan(count, change.one_batch, change.seed),
            rule.rates_for(change, count),
        )
        if change.warm_up:
            rates *= np.minimum(np.arange(count) / change.warm_up, 1)
        gain = self._replicas * (rule.loss_scale if change.scales_loss else 1.0)
        gain, arguments = (
            tf.constant(-gain if change.negates_loss else gain, tf.float32),
            model.arguments_for(change),
        )
        chunk, losses = max(int(_STEPS_PER_CALL / model.program.cost()), 1), list[float]()
        while len(losses) < count and np.isfinite(losses[-1:]).all():
            check_in()
            part = slice(len(losses), len(losses) + chunk)
            given = (
                tf.constant(plan[part], tf.int64),
                tf.constant(rates[part]),
                tf.constant(part.start + change.seed * _DRAWS_APART),
            )
            losses += loop.steps(*given, gain, arguments).numpy().tolist()
        if not (finite := np.isfinite(losses)).all():
            losses = losses[: finite.argmin() + 1]
        weights = [variable.read_value() for variable in loop.variables]
        judged = self._judged
        if change.one_batch:
            judged = [([model.pool.batch(plan[0], 0)], model.pool.size)]
        elif change.is_probe:
            judged = [(judged[-1][0][:1], model.pool.size)]
        found = [
            model.performance(model.evaluate(weights, b, change), rows, change)
            for b, rows in judged
        ]
        return Experiment(
            change, round(steps * len(losses) / count), found[0], found[-1], tuple(losses)
        )

    def _start(self, change: Change) -> list[tf.Tensor]:
        weights, random = list(self._first), np.random.default_rng(0)
        for index in change.restarted:
            shape = tuple(weights[index].shape)
            # As Glorot's rule, and Keras by default, would have them.
            values = random.uniform(-1, 1, shape) * np.sqrt(3) * usual_deviation(shape)
            weights[index] = tf.constant(values, weights[index].dtype)
        return weights


def usual_deviation(shape: tuple[int, ...]) -> float:
    if len(shape) < 2:
        return 0.0
    return float(np.sqrt(2 / (np.prod(shape[:-2]) * (shape[-2] + shape[-1]))))
