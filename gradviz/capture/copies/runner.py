"""The last run, laid out for study: its History, and copies of it to train."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import tensorflow as tf

from gradviz.capture.copies import (
    faithfulness,
    logs,
    run_variables,
    survey,
    user_arrays,
    weight_history,
)
from gradviz.capture.copies.hyperparameter_lines import HyperparameterLines
from gradviz.capture.copies.measurement import Measurement
from gradviz.capture.copies.model_copy import ModelCopy
from gradviz.capture.copies.objectives import gan
from gradviz.capture.copies.trainer import Trainer
from gradviz.capture.copies.update_rule import UpdateRule, updates_per_call
from gradviz.capture.execute import kept_step, run_step
from gradviz.capture.execute.kernels import sandbox
from gradviz.capture.execute.progress import Progress
from gradviz.capture.execute.trace import CannotReplay, CodeFailed, foreign_code
from gradviz.capture.execute.update_paths import UpdatePaths
from gradviz.capture.read.assemble import LiveGraph
from gradviz.capture.read.sites import Sites
from gradviz.capture.record.runs.sampling import SKETCH, bytes_of
from gradviz.capture.record.runs.training_runs import TrainingRun
from gradviz.capture.record.steps.replicas import replica_of
from gradviz.model.run import (
    Change,
    Experiment,
    ExperimentFailed,
    OutOfTime,
    RunHistory,
    Sample,
    Weight,
)
from gradviz.model.scores import Performance
from gradviz.model.settings import settings
from gradviz.model.values import Obstacle

# Up to this cost of a step, measuring a run's ends on all the usual rows takes half a second.
_MOST_COST_WITHOUT_SPOT_CHECK = 2.0
_MOST_GLANCED_COST = 4.0  # the most that one step may cost, for a plain check to replay it
_MOST_GLANCED_OPS = 400  # so that a plain check stays quick
_FEWEST_GLANCED_STEPS = 3  # One or two steps are a try-out, and no training.
_SAME_SCALE = 0.6  # relative; a dynamic loss scale may have halved since the step


@contextmanager
def opened(
    together: list[TrainingRun], namespace: dict[str, object], show_progress: bool
) -> Iterator[ExperimentRunner]:
    """`together` are a run, and those that took turns with it."""
    progress = Progress(show_progress)
    with sandbox():
        try:
            # Of a GAN's two halves, one that stands still is the one to look at.
            ordered = (
                sorted(together, key=weight_history.has_moved) if len(together) > 1 else together
            )
            yield ExperimentRunner(ordered, namespace, progress)
        finally:
            progress.close()


class ExperimentRunner:
    def __init__(
        self, together: list[TrainingRun], namespace: dict[str, object], progress: Progress
    ) -> None:
        self._run, *self._others = together
        self._namespace, self._progress = namespace, progress
        self._deadline = time.monotonic() + settings.training_seconds
        self._snapshots = weight_history.snapshots_of(self._run)
        self._sources = [source for source in self._run.sources if source is not None]
        self._per_call = updates_per_call(self._run)
        self._trainer: Trainer | None = None
        self._trained = 0
        self._loss_scale = 1.0
        self.live: LiveGraph | None = None

    def glance(self, ops: int) -> RunHistory:
        """Only what is at hand, or quick to get. `ops` is the size of the step."""
        history = self._outline()
        is_small = ops <= _MOST_GLANCED_OPS and not self._others
        ends = [self._snapshots[0], self._snapshots[-1]] if self._snapshots else []
        has_numbers = history.logs.losses or history.logs.epochs
        is_small &= history.steps >= _FEWEST_GLANCED_STEPS
        if has_numbers or not is_small or not ends or not all(end.is_whole for end in ends):
            return history
        try:
            model = self._model(weight_history.tensors_of(ends[0]), thorough=False)
        except CannotReplay:
            return history
        batches = model.trained_batches
        samples = list(history.samples)
        for place, end in zip((0, -1), ends, strict=True):
            loss = model.evaluate(weight_history.tensors_of(end), batches, Change()).loss
            samples[place] = replace(samples[place], standing=Performance(loss))
        return replace(history, samples=tuple(samples))

    def _outline(self) -> RunHistory:
        run, snapshots = self._run, self._snapshots
        whole = next((s for s in reversed(snapshots) if s.is_whole), None)
        shapes = [tuple(w.shape) for w in whole.weights] if whole else [() for _ in self._sources]
        sizes = [int(np.prod(shape)) if whole else SKETCH for shape in shapes]
        pairs = zip(snapshots, [*snapshots[:1], *snapshots], strict=False)
        names = [getattr(source, "name", source) for source in self._sources]
        samples = [
            Sample(now.step * self._per_call, *weight_history.measures(now, before, sizes))
            for now, before in pairs
        ]
        for last in samples[-1:]:
            distances = weight_history.last_distances(snapshots, last.distances)
            samples[-1] = replace(last, distances=distances)
        return RunHistory(
            steps=run.steps * self._per_call,
            line=Sites().of_stack(run.stack).line,
            asked=None,
            weights=tuple(Weight(n, n, shape) for n, shape in zip(names, shapes, strict=True)),
            samples=tuple(samples),
            logs=logs.of_run(run, self._per_call),
            other_logs=logs.of_other_runs([run, *self._others]),
            style=run.style,
            steps_before=run.steps_before,
            rebuilt=run.rebuilt,
            is_resumed=run.is_resumed,
            rivals=len(self._others),
            has_first_weights=bool(snapshots) and snapshots[0].is_whole,
            bytes_needed=sum(map(bytes_of, whole.weights)) * 5 // 2 if whole else 0,
        )

    def _model(self, tensors: list[tf.Tensor], thorough: bool) -> ModelCopy:
        asked = run_step.request_of(self._run)
        if asked is None:
            raise CannotReplay(Obstacle("function-gone", "traced function"))
        self.live = live = self.live or run_step.read(asked, self._namespace)
        step = kept_step.replay(self._run, live, tensors, self._namespace, thorough, self._progress)
        cost = step.program.cost()
        if not thorough and cost > _MOST_GLANCED_COST:
            raise CannotReplay(Obstacle("needs-numeric"))
        with foreign_code():
            return ModelCopy(step, live.graph, tensors, thorough)

    def survey(
        self, read: Iterable[LiveGraph] = (), is_enough: Callable[[RunHistory], bool] | None = None
    ) -> RunHistory:
        """It measures ever more, until that `is_enough`: a few rows, the run's ends, all of it.

        The step's graph is taken from those that were `read` already, if it is among them.
        """
        history, asked = self._outline(), run_step.request_of(self._run)
        hyperparameters = HyperparameterLines(Sites().of_stack(self._run.stack).frames)
        whole = [snapshot for snapshot in self._snapshots if snapshot.is_whole]
        if asked is None or not whole:
            return replace(history, obstacle=Obstacle("function-gone", "traced function"))
        known = (live for live in read if live.asked is asked)
        self.live = next(known, None) or run_step.read(asked, self._namespace)
        alternating = run_variables.alternating_runs(self._others, self.live)
        history = replace(
            run_variables.named(history, self._run, self.live, self._snapshots[0], hyperparameters),
            fresh=run_variables.recreated_weights(self._run, self.live, hyperparameters),
            rivals=len(alternating),
            is_in_parts=run_variables.share_a_loss(self._run, alternating),
            is_overwritten=weight_history.is_overwritten(self._run),
            other_logs=logs.of_other_runs([self._run, *alternating]),
        )
        history = faithfulness.noted(history, self._run, alternating, hyperparameters)
        if not history.is_in_parts:
            history = replace(history, gan=gan.measure([self._run, *self._others], self._namespace))
        first = weight_history.tensors_of(whole[0])
        if not history.has_first_weights:
            first = weight_history.drawn_like(self._snapshots[0], first)
        try:
            model = self._model(first, thorough=True)
            with foreign_code():
                at_first = survey.gradients_at(model, first, model.pool.kept(0))
            gradients = at_first.of_loss
        except (CannotReplay, CodeFailed) as error:
            obstacle = getattr(error, "obstacle", None) or Obstacle("failed", str(error))
            model, history = None, replace(history, obstacle=obstacle)
            gradients = [tf.zeros_like(weight) for weight in first]
        paths = UpdatePaths(self._run, asked, first, run_step.usual_batch(self._run))
        moved = weight_history.first_move(self._snapshots) if model else None
        rule = UpdateRule(self._run, paths, first, gradients, moved)
        factors = [v for part in model.structure.parts for v, _ in part.factors] if model else []
        is_scaled = model is None or any(
            np.isclose(v, rule.loss_scale, rtol=_SAME_SCALE) for v in factors
        )
        self._loss_scale = rule.loss_scale if is_scaled else 1.0
        updates = survey.updates_of(rule, hyperparameters, is_scaled)
        history = replace(
            history,
            weights=run_variables.with_moves(history.weights, rule),
            updates=replace(updates, count=updates.count * self._per_call),
        )
        history = history if rule.is_rate_known else faithfulness.without_rate(history)
        if model is None:
            lines = [
                *self.live.graph.request.site.frames,
                *Sites().of_stack(self._run.stack).frames,
            ]
            likely = user_arrays.likely_inputs(lines, self._namespace)
            return replace(history, inputs=(likely,) if likely else ())
        replica = replica_of(asked)
        self._trainer = Trainer(model, rule, first, (replica and replica.total) or 1)
        measurement = partial(
            Measurement,
            self._run,
            self._snapshots,
            model,
            self.live.graph,
            first,
            at_first,
            hyperparameters,
            self._loss_scale,
            self._namespace,
            self._progress,
        )
        thorough = measurement()
        if model.step.lacks_gradient:
            return faithfulness.without_gradients(thorough.all_along(thorough.at_the_ends(history)))
        if is_enough and model.program.cost() > _MOST_COST_WITHOUT_SPOT_CHECK:
            with model.spot_checked():
                spot_check = measurement().at_the_ends(history)
            if is_enough(spot_check):
                return spot_check
        ends = thorough.at_the_ends(history)
        return ends if is_enough and is_enough(ends) else thorough.all_along(ends)

    def train(self, change: Change, steps: int) -> Experiment:
        """Raises ExperimentFailed, or OutOfTime."""
        assert self._trainer is not None
        self._trained += 1

        def check_in() -> None:
            self._progress.say(f"training copy {self._trained} of the model")
            if time.monotonic() > self._deadline:
                raise OutOfTime

        try:
            with foreign_code():
                trial = self._trainer.train(change, steps, check_in)
        except CodeFailed as error:
            if isinstance(error.__cause__, OutOfTime):
                raise OutOfTime from None
            raise ExperimentFailed(str(error)) from error
        loss_scale = self._loss_scale
        return replace(
            trial,
            trained=trial.trained._replace(loss=trial.trained.loss / loss_scale),
            held_out=trial.held_out._replace(loss=trial.held_out.loss / loss_scale),
            losses=tuple(loss / loss_scale for loss in trial.losses),
        )
