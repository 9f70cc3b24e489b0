"""Dropout and batch normalisation, as they behave after training.

The step was recorded in training mode. Here each such layer's ops give way to what it then does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from gradviz.analysis.runs.measures import WELL, mean_error_of
from gradviz.capture.compat.aliases import AnyVariable
from gradviz.capture.copies.evidence.model_tester import ModelTester
from gradviz.capture.execute.arrays import Array
from gradviz.capture.execute.instruction import Instruction
from gradviz.capture.execute.program import Rewrite, RewriteFrom, Rewrites, Slot
from gradviz.model.evidence import Modes, Normalisation
from gradviz.model.graph import Frame
from gradviz.source import frames, predictions

_NORMALISATION = "BatchNormalization"
_NOISE = ("Dropout", "GaussianNoise", "dropout")
_DEFAULT_EPSILON, _DEFAULT_MOMENTUM = 1e-3, 0.99  # Keras's
_MEASURED_BATCHES = 4  # They run eagerly, so they are few.
Reader = Callable[[AnyVariable], Array]  # of a variable's value
Statistics = tuple[Array, Array]  # a mean and a variance for each channel


class _BatchNorm(NamedTuple):
    name: str
    line: Frame | None
    axis: int
    epsilon: float
    momentum: float
    averages: tuple[
        AnyVariable, AnyVariable
    ]  # the variables of its mean and its variance, or their names
    has_scale: bool
    has_offset: bool


@dataclass(eq=False)
class _LayerCall:
    """The ops of one call of such a layer."""

    given: Slot
    result: Slot
    is_training: bool
    layer: Any = None  # a `_BatchNorm`, unless it only adds noise
    scale: Slot | None = None
    offset: Slot | None = None


class LayerModes:
    def __init__(self, tester: ModelTester, read: Reader | None) -> None:
        """`read` is None where the moving averages are not those of the tester's weights."""
        self._tester, self._read = tester, read
        self.is_complete = True  # whether each batch normalisation was understood
        blocks = list(self._blocks())
        self._noises = [b for b in blocks if b.is_training and b.layer is None]
        self._norms = [b for b in blocks if b.is_training and b.layer is not None]
        if read and any(read(one) is None for b in self._norms for one in b.layer.averages):
            self._read = None
        self._idle = [b.layer for b in blocks if not b.is_training and b.layer is not None]

    def _label(self, instruction: Instruction[Slot]) -> str:
        site = self._tester.site(instruction)
        name = site.inside or site.call
        return name if _NORMALISATION in name or any(word in name for word in _NOISE) else ""

    def _blocks(self) -> Iterator[_LayerCall]:
        program, groups = (
            self._tester.model.program,
            dict[Instruction[Slot], list[Instruction[Slot]]](),
        )
        for instruction in program.instructions:
            if label := self._label(instruction):
                makers = (program.makers.get(slot) for slot in instruction.inputs)
                joined = {id(groups[m]): groups[m] for m in makers if m and m in groups}
                alike = [group for group in joined.values() if self._label(group[0]) == label]
                merged = [*(one for group in alike for one in group), instruction]
                groups.update(dict.fromkeys(merged, merged))
        for group in {id(group): group for group in groups.values()}.values():
            if block := self._block(group):
                yield block
            elif _NORMALISATION in self._label(group[0]) and _measures_its_batch(group):
                self.is_complete = False

    def _block(self, group: list[Instruction[Slot]]) -> _LayerCall | None:
        tester, result = self._tester, group[-1].outputs[0]
        model, specs = tester.model, tester.model.program.specs
        made = {slot for instruction in group for slot in instruction.outputs}
        outer = [slot for one in group for slot in one.inputs if slot not in made]
        alike = (s for s in outer if s in model.structure.data and specs[s] == specs[result])
        if (given := next(alike, None)) is None or result not in tester.before_predictions:
            return None
        if _NORMALISATION not in self._label(group[0]):
            return _LayerCall(given, result, any(instruction.is_draw for instruction in group))
        own = [slot for slot in model.step.weights if slot in outer]
        layer = _of_layer(tester, own) or _of_names(tester, own, group)
        if layer is None or len(own) != layer.has_scale + layer.has_offset:
            return None
        scale, offset = own[0] if layer.has_scale else None, own[-1] if layer.has_offset else None
        return _LayerCall(given, result, _measures_its_batch(group), layer, scale, offset)

    def _rewrites(self, statistics: Callable[[_LayerCall], Statistics]) -> Rewrites:
        found = self._without_noise()
        for block in self._norms:
            normalised = partial(_normalised, *self._factor_and_shift(block, *statistics(block)))
            found[block.result] = RewriteFrom(block.given, normalised)
        return found

    def _factor_and_shift(self, block: _LayerCall, mean: Array, variance: Array) -> list[tf.Tensor]:
        model = self._tester.model
        scale, offset = (
            unset
            if slot is None
            else np.asarray(self._tester.weights[model.step.weights.index(slot)], float).ravel()
            for slot, unset in ((block.scale, 1.0), (block.offset, 0.0))
        )
        factor = scale / np.sqrt(variance + block.layer.epsilon)
        spec = model.program.specs[block.given]
        by_channel = np.ones(len(spec.shape), int)
        by_channel[block.layer.axis] = -1
        numbers = factor, offset - mean * factor
        return [tf.constant(one.reshape(by_channel), _wide(spec.dtype)) for one in numbers]

    def _without_noise(self) -> dict[Slot, Rewrite]:
        return {b.result: RewriteFrom(b.given, lambda given: given) for b in self._noises}

    @cached_property
    def _true_statistics(self) -> dict[_LayerCall, Statistics]:
        """What the moving averages would come to, with the last weights."""
        seen: dict[_LayerCall, list[Array]] = {block: [] for block in self._norms}
        count = min(_MEASURED_BATCHES, self._tester.model.sure_batches)
        for batch in self._tester.batches[:count] if self._norms else ():
            values = self._tester.run(batch, self._without_noise(), [b.given for b in seen])
            for block, moments in seen.items():
                given = tf.cast(values[block.given], _wide(values[block.given].dtype))
                others = np.delete(np.arange(given.shape.rank), block.layer.axis).tolist()
                mean, variance = (np.asarray(one, float) for one in tf.nn.moments(given, others))
                moments.append(np.stack([mean, variance + mean**2]))
        means = {block: np.mean(moments, axis=0) for block, moments in seen.items()}
        return {b: (mean, np.maximum(power - mean**2, 0)) for b, (mean, power) in means.items()}

    @cached_property
    def fixed(self) -> Rewrites:
        """With no noise, and with statistics that fit and that no row can move."""
        return self._rewrites(self._true_statistics.__getitem__)

    @cached_property
    def inference(self) -> Rewrites:
        return self._rewrites(self._averages) if self._read else self.fixed

    def _averages(self, block: _LayerCall) -> Statistics:
        assert self._read is not None
        mean, variance = (
            np.asarray(self._read(one), float).ravel() for one in block.layer.averages
        )
        return mean, variance

    def _is_untouched(self, block: _LayerCall) -> bool:
        mean, variance = self._averages(block)
        return not mean.any() and bool((variance == 1).all())

    def _distance_from_true_statistics(self, block: _LayerCall) -> float:
        (mean, variance), (own_mean, own_variance) = (
            self._true_statistics[block],
            self._averages(block),
        )
        variance, own_variance = (one + block.layer.epsilon for one in (variance, own_variance))
        shift = np.abs(own_mean - mean) / np.sqrt(variance)
        return float(np.mean(shift + np.abs(np.log(own_variance / variance)) / 2))

    def describe(self) -> Modes:
        tester, rows = self._tester, self._tester.model.pool.rows
        forced = predictions.forced_dropout(tester.lines) if self._noises else None
        behind = (
            sorted(self._norms, key=self._distance_from_true_statistics, reverse=True)
            if self._read
            else []
        )
        has_modes = (self._noises or self._norms) and self._read and self.is_complete
        inference = tester.performance(tester.batches, self.inference, rows) if has_modes else None
        may_lag = self._norms and inference and mean_error_of(inference) > WELL
        return Modes(
            inference=inference,
            caught_up=tester.performance(tester.batches, self.fixed, rows) if may_lag else None,
            normalisations=tuple(
                Normalisation(
                    b.layer.name,
                    b.layer.line,
                    float(b.layer.momentum),
                    self._is_untouched(b),
                )
                for b in behind
            ),
            forced_dropout=frames.frame_of(forced) if forced else None,
            idle=self._idle_layer(),
            call=self._call_of_the_model(),
        )

    def _idle_layer(self) -> str:
        tester = self._tester
        if self._norms or any(one.is_draw for one in tester.model.program.instructions):
            return ""
        layers = tester.hyperparameters.layers_beside(tester.sources)
        noises = (one for one in layers if "Dropout" in type(one).__name__ and one.trainable)
        idle = [*self._idle, *(one for one in noises if getattr(one, "rate", 0))]
        return str(idle[0].name) if idle else ""

    def _call_of_the_model(self) -> Frame | None:
        """The innermost line that is in no layer's or model's own `call`."""
        first = next(iter(self._tester.model.structure.weighing), None)
        lines = self._tester.site(first).frames if first else ()
        return next((line for line in lines if line.function not in ("call", "__call__")), None)


def _of_layer(tester: ModelTester, weights: list[Slot]) -> _BatchNorm | None:
    layer = tester.layer_using(weights)
    if not hasattr(layer, "moving_mean") or np.size(layer.axis) != 1:
        return None
    line, axis = tester.hyperparameters.site_of(layer).line, int(np.ravel(layer.axis)[0])
    numbers = float(layer.epsilon), float(layer.momentum)
    averages = layer.moving_mean, layer.moving_variance
    return _BatchNorm(layer.name, line, axis, *numbers, averages, layer.scale, layer.center)


def _of_names(
    tester: ModelTester, weights: list[Slot], group: list[Instruction[Slot]]
) -> _BatchNorm | None:
    """A TF1 graph lets go of its layers, so Keras's defaults stand in for their settings."""
    sources = (tester.sources[tester.model.step.weights.index(slot)] for slot in weights)
    if not (names := [source for source in sources if isinstance(source, str)]):
        return None
    scope, roles = names[0].rpartition("/")[0], [name.rpartition("/")[2] for name in names]
    channels = tester.model.program.specs[weights[0]].size
    if tester.model.program.specs[group[-1].outputs[0]].shape[-1:] != (channels,):
        return None
    averages = f"{scope}/moving_mean", f"{scope}/moving_variance"
    line = tester.site(group[-1]).line
    return _BatchNorm(
        scope,
        line,
        -1,
        _DEFAULT_EPSILON,
        _DEFAULT_MOMENTUM,
        averages,
        "gamma" in roles,
        "beta" in roles,
    )


def _measures_its_batch(group: list[Instruction[Slot]]) -> bool:
    return any(one.type == "Mean" or one.attrs.get("is_training") for one in group)


def _normalised(factor: tf.Tensor, shift: tf.Tensor, given: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.cast(given, factor.dtype) * factor + shift, given.dtype)


def _wide(dtype: tf.DType) -> tf.DType:
    """Keras, too, normalises half precision in float32."""
    return dtype if dtype == tf.float64 else tf.float32
