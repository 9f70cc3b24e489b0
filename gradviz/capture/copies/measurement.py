"""Measures a run with a copy of its step: first at its ends, and then all along it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import tensorflow as tf

from gradviz.capture.copies import evidence, weight_history
from gradviz.capture.copies.evidence.model_tester import ModelTester
from gradviz.capture.copies.hyperparameter_lines import HyperparameterLines
from gradviz.capture.copies.model_copy import ModelCopy
from gradviz.capture.copies.objectives import latent, policy
from gradviz.capture.copies.survey import Gradients, Survey
from gradviz.capture.execute.progress import Progress
from gradviz.capture.record.runs.sampling import Snapshot
from gradviz.capture.record.runs.training_runs import TrainingRun
from gradviz.model.graph import Frame, Graph
from gradviz.model.run import RunHistory, Sample

_BUDGET = 1_500  # steps of a small model that measuring the samples may cost


@dataclass(eq=False)
class Measurement:
    run: TrainingRun
    snapshots: list[Snapshot]
    model: ModelCopy
    graph: Graph
    first: list[tf.Tensor]  # the initial weights, or those that stand in for them
    at_first: Gradients  # on the run's first batch, which has to do for a spot check
    hyperparameters: HyperparameterLines
    loss_scale: float
    namespace: dict[str, object]
    progress: Progress

    @cached_property
    def _survey(self) -> Survey:
        sources = [source for source in self.run.sources if source is not None]
        return Survey(self.model, self.graph, self.hyperparameters, sources, self.loss_scale)

    @cached_property
    def _lines(self) -> list[Frame]:
        taking_steps = self.hyperparameters.sites.of_stack(self.run.stack).frames
        return [*self.graph.request.site.frames, *taking_steps]

    @cached_property
    def _affordable(self) -> list[int]:
        """The samples to measure, evenly spread, with the first and the last among them."""
        model = self.model
        whole = [n for n, snapshot in enumerate(self.snapshots) if snapshot.is_whole or not n]
        cost = model.program.cost() * (3 * len(model.terms) + model.most_batches)
        count = max(int(_BUDGET / cost), 2)
        picks = np.linspace(0, len(whole) - 1, min(count, len(whole))).round().astype(int)
        return [whole[pick] for pick in picks]

    def _weights(self, index: int) -> list[tf.Tensor]:
        return weight_history.tensors_of(self.snapshots[index]) if index else self.first

    def at_the_ends(self, history: RunHistory) -> RunHistory:
        """The last epoch counts as the end, since the run's own figures are means over it."""
        model, survey, end = self.model, self._survey, self._affordable[-1]
        epochs = history.logs.epochs
        since = epochs[-2].step if len(epochs) > 1 else history.steps
        start = max(n for n in self._affordable if history.samples[n].step <= since)
        samples = list(history.samples)
        for index in (n for n in self._affordable if not 0 < n < start):
            samples[index] = self._scored(samples[index], index)
        last = self._weights(end)
        at_first = self.at_first if model.is_spot_check else survey.gradients(self.first)
        samples[0] = survey.with_gradients(samples[0], at_first)
        # Only gradients tell whether one term drowns another, which is not asked of a GAN.
        if end and (not model.is_spot_check or (len(model.terms) > 1 and not history.gan)):
            samples[end] = survey.with_gradients(samples[end], survey.gradients(last))
        applied, unusual = model.structure.applied_to_data(), survey.with_own_scale()
        meets = [slot in applied or not model.step.variables for slot in model.step.weights]
        history = replace(
            history,
            weights=tuple(
                replace(weight, meets_data=meets[index], has_own_scale=index in unusual)
                for index, weight in enumerate(history.weights)
            ),
            samples=tuple(samples),
            terms=survey.terms(),
            inputs=tuple(
                survey.data(slot, self._lines, self.namespace) for slot in model.structure.inputs
            ),
            outputs=survey.outputs(self._lines, self.namespace),
            hidden=survey.hidden_layers(),
            latent=latent.measure(model, last),
            policy=policy.measure(model, self.first, last),
            recent=None if model.is_spot_check else survey.on_newest_batches(last),
            constant_loss=survey.constant_loss(last),
            holds_out=model.pool.holds_out,
            rows=model.pool.rows,
            cost=model.program.cost(),
        )
        return self._with_evidence(history, last, self.snapshots[end].step == self.run.steps)

    def _with_evidence(
        self, history: RunHistory, last: list[tf.Tensor], is_of_the_end: bool
    ) -> RunHistory:
        self.progress.say("looking at the data")
        # The forward pass's own calls tell what its parameters were given in training.
        forward = [self._survey.site(op) for op in list(self.model.structure.weighing)[:1]]
        lines = [*(frame for site in forward for frame in site.frames), *self._lines]
        sources = self._survey.sources
        tester = ModelTester(
            self.model, self.graph, last, self.hyperparameters, sources, lines, self.namespace
        )
        return replace(history, evidence=evidence.gather(tester, history, self.run, is_of_the_end))

    def all_along(self, ends: RunHistory) -> RunHistory:
        """Fills in what `at_the_ends` has left out."""
        survey, samples = self._survey, list(ends.samples)
        for index in self._affordable[1:-1]:
            sample = samples[index]
            sample = sample if sample.standing else self._scored(sample, index)
            samples[index] = survey.with_gradients(sample, survey.gradients(self._weights(index)))
        return replace(ends, samples=tuple(samples), outputs=survey.with_ranges(ends.outputs))

    def _scored(self, sample: Sample, index: int) -> Sample:
        self.progress.say(f"measuring the run, at step {sample.step:,}")
        return self._survey.scored(sample, self._weights(index), index == self._affordable[-1])
