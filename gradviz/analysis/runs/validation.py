"""What the user's own program measured of its model, beside what gradviz measures."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from gradviz.analysis.runs.measures import FEWEST_SCORED_ROWS, Measures
from gradviz.model.evidence import PassKind
from gradviz.model.run import Sample
from gradviz.model.scores import Performance, Score

# These two were checked against the programs of `python -m benchmarks accuracy`.
GENERALISES = 0.6  # A model must keep this share of its gain in training on other data.
ACCURACY_TOLERANCE = 0.12  # Two accuracies of one model that differ by more cannot both be right.
_NEAR_LOSS = 0.1  # of the baseline. Weights whose losses differ by less score about the same.
_ACCURACY = re.compile(r"(?!val_|.*top_?\d*_?k?_)(.*_)?acc(uracy)?(_\d+)?")


class ValidationResult(NamedTuple):
    """One figure of the model on other data, beside the same in training."""

    source: Literal["validation", "evaluate"]
    measure: str  # "loss", or that of a `Score`
    value: float
    trained: float
    baseline: float  # of a model that has learnt nothing

    @property
    def kept_gain(self) -> float:
        """As a share of the gain in training."""
        return (self.value - self.baseline) / (self.trained - self.baseline or math.nan)

    @property
    def is_bad(self) -> bool:
        return not self.kept_gain >= GENERALISES


class LoggedAccuracy(NamedTuple):
    name: str
    value: float


def results(measures: Measures) -> Iterator[ValidationResult]:
    """The last validation of `fit`, or its best if those weights were put back; and `evaluate`."""
    history = measures.history
    validated = [
        {name.removeprefix("val_"): v for name, v in epoch.values.items() if name[:4] == "val_"}
        for epoch in history.logs.epochs
    ]
    validated = [values for values in validated if values]
    if history.is_overwritten:
        validated.sort(key=lambda values: -values.get("loss", math.inf))
    if not validated and not history.logs.evaluations:
        yield from _scored_here("validation", "own", measures)  # A loop logs nothing.
    elif measures.is_measurable:
        for values in validated[-1:]:
            yield from _logged("validation", values, measures)
        for evaluated in history.logs.evaluations:
            yield from _logged("evaluate", evaluated, measures)


def _logged(
    source: Literal["validation", "evaluate"], values: Mapping[str, float], measures: Measures
) -> Iterator[ValidationResult]:
    epochs, found = measures.history.logs.epochs, _accuracy_in(values, measures)
    trained = epochs[-1].values if epochs else {}
    if found and found[1].value > found[1].baseline:
        name, ours = found
        level = min(trained.get(name, ours.value), ours.value)
        level = level if level > ours.baseline else ours.value
        yield ValidationResult(source, "accuracy", values[name], level, ours.baseline)
    elif any(output.is_weighted for output in measures.history.outputs) and (
        scored := list(_scored_here(source, source, measures))
    ):
        # Class weights change the scale of the training loss alone.
        yield from scored
    elif "loss" in values:
        level, baseline = trained.get("loss", measures.losses[-1]), baseline_loss(measures)
        level = level if level < baseline else measures.losses[-1]
        yield ValidationResult(source, "loss", values["loss"], level, baseline)


def _scored_here(
    source: Literal["validation", "evaluate"], kind: PassKind, measures: Measures
) -> Iterator[ValidationResult]:
    """By gradviz itself, on the rows that it kept of such a pass."""
    for one in measures.history.evidence.evaluations if measures.is_scored else ():
        if one.kind == kind and one.standing and one.rows >= FEWEST_SCORED_ROWS:
            for score, own in zip(one.standing.scores, measures.final_scores, strict=True):
                if own.value > own.baseline:
                    yield ValidationResult(
                        source, own.measure, score.value, own.value, own.baseline
                    )


def tolerated_error(measures: Measures) -> float:
    """The most that the model may leave on other rows, or in inference mode."""
    return 1 - GENERALISES * (1 - measures.final_error) if measures.is_measurable else 1.0


def generalises(measures: Measures, elsewhere: Performance) -> bool:
    return measures.remaining_error(elsewhere) <= tolerated_error(measures)


def baseline_loss(measures: Measures) -> float:
    """What a model has that knows nothing: its first loss, unless a constant does better."""
    known = (measures.history.constant_loss, measures.losses[0])
    return min((loss for loss in known if loss is not None and loss > 0), default=math.nan)


def unexplained_accuracy(measures: Measures) -> LoggedAccuracy | None:
    """Keras's, if no weights of the last epoch explain it. It is a mean over that epoch."""
    epochs = measures.history.logs.epochs
    if not epochs or not (found := _accuracy_in(epochs[-1].values, measures)):
        return None
    name, ours = found
    theirs = epochs[-1].values[name]
    samples = samples_since(measures, epochs[-2].step if len(epochs) > 1 else 0)
    # A large model has few samples, so the first of these may lie long before that epoch.
    distance = abs(epochs[-1].values.get("loss", math.inf) - measures.losses[-1])
    has_first_weights = len(samples) > 1 and not samples[0].step and len(epochs) > 1
    if has_first_weights and distance < _NEAR_LOSS * baseline_loss(measures):
        samples = samples[1:]
    scores = [sample.standing.scores[0] for sample in samples if sample.standing]
    seen = [value for score in scores for value in (score.value, *score.unweighted)]
    slack = ACCURACY_TOLERANCE + 1 / math.sqrt(max(ours.rows, 1))
    is_explained = min(seen) - slack <= theirs <= max(seen) + slack
    return None if is_explained else LoggedAccuracy(name, theirs)


def samples_since(measures: Measures, step: int) -> list[Sample]:
    """The samples between which the steps from this one on were taken."""
    start = max((sample.step for sample in measures.samples if sample.step <= step), default=0)
    return [sample for sample in measures.samples if sample.step >= start]


def _accuracy_in(values: Mapping[str, float], measures: Measures) -> tuple[str, Score] | None:
    """The name of the user's accuracy, and gradviz's own score of the same output."""
    names, scores = list(filter(_ACCURACY.fullmatch, values)), measures.final_scores
    is_one = len(names) == len(scores) == 1 and scores[0].measure == "accuracy"
    return (names[0], scores[0]) if is_one else None
