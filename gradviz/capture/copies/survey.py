"""Puts together the History of a run: its samples measured, its parts and their lines."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from gradviz.analysis.runs.measures import WELL
from gradviz.capture.copies import term_names, user_arrays
from gradviz.capture.copies.heads import Head
from gradviz.capture.copies.hyperparameter_lines import HyperparameterLines
from gradviz.capture.copies.model_copy import ModelCopy
from gradviz.capture.copies.optimizers import settings_of
from gradviz.capture.copies.scoring import Labels, spread_of
from gradviz.capture.copies.term_finder import LossTerm
from gradviz.capture.copies.update_rule import UpdateRule
from gradviz.capture.execute.arrays import dot
from gradviz.capture.execute.instruction import Instruction
from gradviz.capture.execute.program import Slot, Values
from gradviz.capture.execute.run_step import VariableId
from gradviz.model.graph import Frame, Graph, Site
from gradviz.model.ops import ADDITIONS, GATHERS
from gradviz.model.run import Change, Data, HiddenLayer, ModelHead, Sample, Setting, Term, Updates
from gradviz.model.scores import Performance
from gradviz.source import frames, pipeline

_QUANTILES = np.linspace(0, 1, 101)
_OWN_SCALE = GATHERS | ADDITIONS | {"Einsum"}
_FAINT = 0.01  # pixels that were scaled twice vary by less
# These bound the time that the search for a term's factor takes.
_MOST_PARTS, _MOST_LAYERS = 200, 8
_CONSTANT_BATCHES = 4  # They run eagerly, so they are few.


class Gradients(NamedTuple):
    of_loss: list[tf.Tensor]  # for each weight
    shares: tuple[float, ...]  # each term's, of the loss
    term_norms: tuple[float, ...]  # of each term's gradient


def gradients_at(model: ModelCopy, tensors: list[tf.Tensor], batch: Values) -> Gradients:
    arguments, zero = model.arguments_for(Change()), tf.UnconnectedGradients.ZERO
    with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch([*tensors, arguments.factors])
        values = model.run(tensors, batch, 0, arguments, Change())
    loss = values[model.step.loss]
    gradients = [tf.convert_to_tensor(g) for g in tape.gradient(loss, tensors, None, zero)]
    if len(model.terms) == 1:
        return Gradients(gradients, (float(loss),), (_norm(gradients),))
    term_gradient_norms = []
    for group in model.terms:
        parts = [values[part.slot] for part in group]
        own = tape.gradient(parts, tensors, tape.gradient(loss, parts, None, zero), zero)
        term_gradient_norms.append(_norm([tf.convert_to_tensor(gradient) for gradient in own]))
    shares = tape.gradient(loss, arguments.factors, None, zero)
    return Gradients(gradients, tuple(map(float, shares)), tuple(term_gradient_norms))


def _norm(tensors: list[tf.Tensor]) -> float:
    return math.sqrt(sum(dot(tensor, tensor) for tensor in tensors))


class Survey:
    def __init__(
        self,
        model: ModelCopy,
        graph: Graph,
        hyperparameters: HyperparameterLines,
        sources: list[VariableId],
        loss_scale: float,
    ) -> None:
        """No number that is shown has `loss_scale` in it."""
        self.model, self.graph, self.hyperparameters, self.sources = (
            model,
            graph,
            hyperparameters,
            sources,
        )
        self.loss_scale = loss_scale
        self._batches = model.trained_batches
        self._ranges = [(np.inf, -np.inf) for _ in model.heads]

    def scored(self, sample: Sample, tensors: list[tf.Tensor], is_last: bool) -> Sample:
        model = self.model
        batches = self._batches if is_last else self._batches[: model.sure_batches]
        seen = model.evaluate(tensors, batches, Change(), WELL)
        for index, predictions in enumerate(seen.predictions):
            if (finite := predictions[np.isfinite(predictions)]).size:
                low, high = self._ranges[index]
                self._ranges[index] = min(low, finite.min()), max(high, finite.max())
        performance = model.performance(seen, model.pool.rows, Change())
        stuck = tuple(seen.stuck.get(index) for index in range(len(tensors)))
        return replace(
            sample, standing=performance._replace(loss=seen.loss / self.loss_scale), stuck=stuck
        )

    def gradients(self, tensors: list[tf.Tensor]) -> Gradients:
        return gradients_at(self.model, tensors, self._batches[0])

    def with_gradients(self, sample: Sample, measured: Gradients) -> Sample:
        gradients, terms, term_norms = measured
        assert sample.standing is not None
        return replace(
            sample,
            standing=sample.standing._replace(
                terms=tuple(term / self.loss_scale for term in terms)
            ),
            gradients=tuple(_norm([gradient]) / self.loss_scale for gradient in gradients),
            pulls=term_norms,
        )

    def on_newest_batches(self, tensors: list[tf.Tensor]) -> Performance:
        model, numbers = self.model, range(len(self.model.step.batches))
        newest = [model.pool.kept(number) for number in numbers[-(model.most_batches // 8 + 1) :]]
        seen = model.evaluate(tensors, newest, Change())
        return model.performance(seen, model.pool.rows, Change())

    def constant_loss(self, tensors: list[tf.Tensor]) -> float | None:
        batches = self._batches[: min(_CONSTANT_BATCHES, self.model.sure_batches)]
        loss = self.model.constant_loss(tensors, batches)
        return None if loss is None else loss / self.loss_scale

    def site(self, instruction: Instruction[Slot] | None) -> Site:
        return (
            Site()
            if instruction is None or instruction.op is None
            else self.graph.ops[instruction.op].site
        )

    def terms(self) -> tuple[Term, ...]:
        with_targets = {self.model.term_of(head) for head in self.model.heads}
        return tuple(
            self._term(group, i in with_targets) for i, group in enumerate(self.model.terms)
        )

    def _term(self, group: list[LossTerm], has_targets: bool) -> Term:
        model, first = self.model, group[0]
        site, has_data = (
            self.site(model.program.makers.get(first.slot)),
            first.slot in model.structure.data,
        )
        factors: dict[Frame | None, Setting] = {}
        for part in group[:_MOST_PARTS] if len(model.terms) > 1 else ():
            behind = model.structure.weights_behind(part.slot)
            layers = [
                self.hyperparameters.layer_of(self.sources[index])
                for index in behind[::-1][:_MOST_LAYERS]
            ]
            found = (
                self.hyperparameters.factor("factor", v, self.site(op), layers)
                for v, op in part.factors[::-1]
            )
            known = sorted((f for f in found if f.chosen), key=lambda factor: -abs(factor.value))
            for factor in known[:1]:
                factors.setdefault(factor.chosen, factor)
        line = self.site(first.negation).line if first.sign < 0 else site.line
        name = site.inside or (line.code if line else "")
        if not has_data:
            name = "the penalty on the weights"
        elif (
            site.inside
            and len(model.heads) > 1
            and (own := model.structure.last_weights(first.slot))
        ):
            layer = self.hyperparameters.layer_of(self.sources[own[0]])
            name = f"the loss of {getattr(layer, 'name', 'an output')}"
        term = Term(name, line, has_targets, has_data, first.sign, tuple(factors.values()))
        return term_names.as_written(term, group, model.step)

    def data(self, slot: Slot, lines: list[Frame], namespace: dict[str, object]) -> Data:
        users = [i for i in self.model.program.instructions if slot in i.inputs][:1]
        own = [frame for user in users for frame in self.site(user).frames]
        lines = [*own, *lines]
        found = user_arrays.describe(self.model.arrays[slot], lines, namespace)
        if max(found.spread.deviations, default=1.0) > _FAINT:
            return found
        divisions = pipeline.divisions_by_255(pipeline.lineage(pipeline.given_on(lines), lines))
        layer = None
        if self.site(self.model.program.makers.get(slot)).inside == "Rescaling":
            layer = self.hyperparameters.newest_layer("Rescaling")
        if layer is not None and np.isscalar(offset := layer.offset):
            self.model.offsets[slot] = float(offset)  # type: ignore[arg-type]
            found = replace(found, rescaling=self.hyperparameters.site_of(layer).line)
        return replace(found, divisions=tuple(map(frames.frame_of, divisions)))

    def outputs(self, lines: list[Frame], namespace: dict[str, object]) -> tuple[ModelHead, ...]:
        heads = zip(self.model.heads, self.model.labels, self._ranges, strict=True)
        return tuple(
            self._output(head, labels, span, self.data(head.targets, lines, namespace))
            for head, labels, span in heads
        )

    def with_ranges(self, outputs: tuple[ModelHead, ...]) -> tuple[ModelHead, ...]:
        """Those of the predictions at all the samples that have been scored by now."""
        pairs = zip(outputs, self._ranges, strict=True)
        return tuple(replace(one, low=float(low), high=float(high)) for one, (low, high) in pairs)

    def _output(
        self, head: Head, labels: Labels, span: tuple[float, float], data: Data
    ) -> ModelHead:
        model, specs = self.model, self.model.program.specs
        targets, shape = model.targets[head].counted(), model.shape_of(head)
        units = shape[-1] if len(shape) > 1 else 1
        sums = targets.reshape(-1, 1 if labels == "indices" else units).sum(axis=1)
        source = self.sources[head.weights[0]] if head.weights else None
        site = self.site(head.activation or model.program.makers.get(head.predictions))
        layer, declared = self.hyperparameters.activation(head.activation, source, site)
        meeting = self.site(head.meeting)
        is_first = head.meeting.inputs[0] in model.structure.trained
        guess, truth = (specs[slot] for slot in head.meeting.inputs[:2][:: 1 if is_first else -1])
        result = specs[head.meeting.outputs[0]]
        is_stretched = guess.size == truth.size < result.size
        is_signed = any(model.arrays[slot].min() < 0 for slot in head.weighed_by)
        return ModelHead(
            family=head.family,
            takes=head.takes,
            activation=head.activation.type if head.activation else "",
            declared=declared,
            units=units,
            low=float(span[0]),
            high=float(span[1]),
            targets=replace(data, spread=spread_of(targets)),
            labels=labels,
            row_sums=(float(sums.min()), float(sums.max())),
            quantiles=tuple(map(float, np.quantile(targets, _QUANTILES))),
            term=model.term_of(head),
            is_fixed=not head.is_moving and not is_signed,
            op_type=head.meeting.type,
            layer=layer,
            loss=self.hyperparameters.loss(meeting),
            stretched=(guess.shape, truth.shape, result.shape) if is_stretched else None,
            meeting=meeting.line,
            predictions_first=is_first,
            distance=head.distance,
            is_contrastive=bool(head.direction),
            is_weighted=model.targets[head].weights is not None,
            helper_call=self.hyperparameters.helper_call(source, self.sources),
        )

    def hidden_layers(self) -> tuple[HiddenLayer, ...]:
        found, makers = [], self.model.program.makers
        for slot, activation, weights in self.model.hidden:
            weight = weights[0] if weights else None
            source = None if weight is None else self.sources[weight]
            line, _ = self.hyperparameters.activation(activation, source, self.site(makers[slot]))
            found.append(HiddenLayer(activation.type.lower() if activation else "", line, weight))
        return tuple(found)

    def with_own_scale(self) -> set[int]:
        """Matrices that are looked up or added, and kernels whose axes an equation assigns."""
        structure = self.model.structure
        specs, weights = self.model.program.specs, self.model.step.weights
        return {
            index
            for op, slot in structure.weighing.items()
            for index in structure.weights_behind(slot)
            if op.type in _OWN_SCALE
            or ("MatMul" in op.type and len(specs[weights[index]].shape) > 2)
        }


def updates_of(rule: UpdateRule, hyperparameters: HyperparameterLines, is_scaled: bool) -> Updates:
    paths, optimizer, run = rule.paths, rule.optimizer, rule.run
    own = [move.path for move in rule.moves if move.path]
    strays = [
        r for v, r in paths.by_variable.items() if v not in run.own and r.gradient is not None
    ]
    leader = rule.leader
    found = Updates(
        applied=leader.site.line if leader else None,
        count=max((path.count for path in own), default=0),
        uses_last_gradient_only=bool(own) and all(path.given is not None for path in own),
        rates=tuple((round(n / max(rule.per_step, 1e-9)), rate) for n, rate in rule.rates),
        strays=tuple(getattr(r.variable, "name", r.variable) for r in strays),
        missing_scale=0.0 if is_scaled or rule.loss_scale == 1 else rule.loss_scale,
    )
    shrinking = (site for op, site in paths.sites.items() if op is not rule.rate_op and site.line)
    if site := next(shrinking, None):
        found = replace(found, clip=Setting(site.call, float(rule.norm_left), site.line, site.line))
    if optimizer is None:
        site = paths.sites[rule.rate_op] if rule.rate_op else leader.site if leader else Site()
        return replace(
            found, rate=hyperparameters.factor("rate", rule.peak, site) if rule.peak else None
        )
    rate, schedule, scales_own_rate = hyperparameters.rate(optimizer, rule.peak)
    is_constant = len({value for _, value in rule.rates}) == 1
    return replace(
        found,
        optimizer=type(optimizer.shell).__name__,
        made=hyperparameters.sites.of_stack(optimizer.stack).line or rate.used,
        rate=rate,
        schedule=None if is_constant else schedule,
        scales_own_rate=scales_own_rate,
        settings=tuple(
            hyperparameters.optimizer_setting(optimizer, *p) for p in settings_of(optimizer).items()
        ),
    )
