"""Numbers about predictions, targets and inputs."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from gradviz.capture.copies.heads import Head
from gradviz.capture.execute.arrays import Array
from gradviz.model.run import Scaling, Spread
from gradviz.model.scores import Score

Labels = Literal["indices", "one-hot", "many-hot", "two-valued", "real"]
_MOST_COLUMNS, _MOST_AUC_COLUMNS = 4_096, 256  # These bound the time on wide data.
_LARGEST_SUM = 1.01  # of a row of probabilities, with room for rounding
_RARE_CLASS = 0.2  # below this share of one class, accuracy says little


class Targets(NamedTuple):
    values: Array
    weights: Array | None  # of each value, where the loss has a mask or weights

    def counted(self) -> Array:
        """With a counted target in the place of each that is masked out, such as a label of -1."""
        if self.weights is None or self.weights.all() or not self.weights.any():
            return self.values
        width = self.values.shape[-1] if self.values.ndim > 1 else 1
        values, is_counted = self.values.reshape(-1, width), self.weights.reshape(-1, width) > 0
        # Masked rows are replaced whole, so that a one-hot row stays one.
        if not (is_counted.all(axis=1) | ~is_counted.any(axis=1)).all():
            values, is_counted = values.reshape(-1, 1), is_counted.reshape(-1, 1)
        filled, rows = values.copy(), is_counted[:, 0]
        filled[~rows] = np.resize(values[rows], filled[~rows].shape)
        return filled.reshape(self.values.shape)


class LossInputs(NamedTuple):
    """What a loss was given, with the rows first and the classes last."""

    predictions: Array
    targets: Array
    weights: Array | None  # of each prediction
    rows: int  # that differ


def labels_in(targets: Array, predictions: Array, head: Head) -> Labels | None:
    """None if predictions and targets cannot be compared one by one."""
    units = predictions.shape[-1]
    if targets.size != predictions.size:
        is_whole = np.array_equal(targets, np.round(targets)) and targets.min() >= 0
        is_indices = targets.size * units == predictions.size
        if head.family == "distance":  # Only a softmax says that these are classes.
            is_softmax = head.activation is not None and head.activation.type == "Softmax"
            is_indices = is_indices and is_softmax and targets.max() < units
        return "indices" if is_indices and is_whole else None
    if predictions.ndim > 1 and units > 1 and targets.min() >= 0:
        sums = targets.reshape(-1, units).sum(axis=1)
        is_hot = np.isin(targets, (0, 1)).all()
        # Labels that `one_hot` has no column for leave rows of zeros.
        is_classes = head.family == "classes" and sums.max() < _LARGEST_SUM
        if is_classes or (is_hot and (sums == 1).all()):
            return "one-hot"
        if is_hot:
            return "many-hot"
    return "two-valued" if len(np.unique(targets)) == 2 else "real"


def score(
    judged: LossInputs, labels: Labels, takes: str, every: Targets | None, direction: int = 0
) -> Score:
    """`every` has the targets of all kept rows, for the baseline. `direction` is a Head's."""
    guess = judged.predictions
    weights = np.ones_like(guess) if judged.weights is None else judged.weights
    weights = weights if weights.any() else np.ones_like(guess)
    is_finite = bool(np.isfinite(guess[weights > 0]).all())
    if labels in ("indices", "one-hot"):
        width = guess.shape[-1]
        own = weights.reshape(-1, width).mean(axis=1)
        truth, _ = _classes(Targets(judged.targets, None), labels, width)
        classes, shares = _classes(every, labels, width) if every else (truth, own)
        counts = np.bincount(np.unique(classes, return_inverse=True)[1], shares)
        is_right = guess.reshape(-1, width).argmax(axis=1) == truth
        return _accuracy(is_right, own, is_finite, counts.max() / counts.sum(), judged)
    shape = (len(guess), -1)
    guess, truth, weights = (one.reshape(shape) for one in (guess, judged.targets, weights))
    others, shares = truth, weights
    if every is not None:
        others = every.counted().reshape(-1, truth.shape[1])
        shares = (
            np.ones_like(others) if every.weights is None else every.weights.reshape(others.shape)
        )
    if labels == "real":
        guess = 1 / (1 + np.exp(-guess)) if takes == "logits" else guess
        variance = _mean(np.square(others - _mean(others, shares, axis=0)), shares)
        variance = variance or _mean(np.square(others), shares) or 1.0
        errors = np.square(guess - truth) / variance
        noise = _standard_error(errors, weights, len(guess))
        return Score("R²", float(1 - _mean(errors, weights)), 0.0, judged.rows, (), noise)
    if not (shares > 0).any():  # The mask leaves no row to score.
        return Score("accuracy", np.nan, np.nan, 0)
    low, high = others[shares > 0].min(), others[shares > 0].max()
    middle = (low + high) / 2 if low < high else 0.5
    is_high, threshold = truth > middle, {"logits": 0.0, "probabilities": 0.5}.get(takes, middle)
    common = _mean(others > middle, shares > 0)
    if 0 < min(common, 1 - common) < (1 if direction else _RARE_CLASS):
        rare = int(min(common, 1 - common) * (weights > 0).sum())
        value = _auc(guess * (direction or 1), is_high, weights > 0) if is_finite else np.nan
        # No AUC varies by more than an accuracy on the rows of the rare class does.
        noise = np.sqrt(value * (1 - value) / max(rare, 1)) + 1 / max(rare, 1)
        return Score("AUC", value, 0.5, min(judged.rows, 3 * rare), (), float(noise))
    by_column = _mean(others > middle, shares, axis=0)
    baseline = _mean(np.maximum(by_column, 1 - by_column), shares.sum(axis=0))
    return _accuracy((guess > threshold) == is_high, weights, is_finite, baseline, judged)


def _classes(targets: Targets, labels: Labels, width: int) -> tuple[Array, Array]:
    """The number of each row's class, and the row's weight."""
    table = targets.values.reshape(-1, 1 if labels == "indices" else width)
    weights = np.ones_like(table) if targets.weights is None else targets.weights
    classes = table[:, 0] if labels == "indices" else table.argmax(axis=1)
    return classes, weights.reshape(table.shape).mean(axis=1)


def _accuracy(
    is_right: Array, weights: Array, is_finite: bool, baseline: float, judged: LossInputs
) -> Score:
    value = float(_mean(is_right, weights)) if is_finite else np.nan
    counts = weights > 0
    others = is_right[counts].mean(), is_right.mean(), (is_right & counts).mean()
    unweighted = () if judged.weights is None else others
    # Rows that are all right do not differ, and the next might still be wrong.
    noise = max(
        _standard_error(is_right, weights, len(judged.predictions)), 1 / max(counts.sum(), 1)
    )
    return Score(
        "accuracy", value, float(baseline), judged.rows, tuple(map(float, unweighted)), float(noise)
    )


def _standard_error(values: Array, weights: Array, rows: int) -> float:
    """Of their mean. The elements of one row, such as a sentence's words, may err together."""
    deviations = np.where(weights > 0, (values - _mean(values, weights)) * weights, 0.0)
    by_row = deviations.reshape(rows, -1).sum(axis=1)
    return float(np.linalg.norm(by_row) / max(weights.sum(), 1e-30))


def _mean(values: Array, weights: Array, axis: int | None = None) -> Array:
    """What has no weight may be NaN."""
    total = np.where(weights > 0, values * weights, 0.0).sum(axis)
    return total / np.maximum(weights.sum(axis), 1e-30)


def _auc(guess: Array, is_high: Array, is_counted: Array) -> float:
    """Within each column, so that knowing only how common each label is counts for nothing."""
    areas = []
    for column, high, counts in list(zip(guess.T, is_high.T, is_counted.T, strict=True))[
        :_MOST_AUC_COLUMNS
    ]:
        column, high = column[counts], high[counts]
        low = np.sort(column[~high])
        if high.any() and low.size:
            below = low.searchsorted(column[high]) + low.searchsorted(column[high], "right")
            areas.append(below.mean() / 2 / low.size)
    return float(np.mean(areas)) if areas else 0.5


def spread_of(array: Array) -> Spread:
    columns = array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)[:, :_MOST_COLUMNS]
    means, deviations = (tuple(map(float, row)) for row in (columns.mean(0), columns.std(0)))
    return Spread(tuple(array.shape[1:]), float(array.min()), float(array.max()), means, deviations)


def shift_and_scale(array: Array, scaling: Scaling) -> tuple[Array, Array]:
    if scaling in ("pixels", "undivided"):
        return 0.0, 255.0
    axes = tuple(range(array.ndim - 1)) if scaling == "columns" and array.ndim > 1 else None
    deviation = array.std(axis=axes)
    return array.mean(axis=axes), np.where(deviation > 0, deviation, 1.0)
