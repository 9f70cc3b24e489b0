"""The tables and charts of a run, and of its experiments.

One that bears on none of the `kinds` of finding in the report is a detail, and is folded away.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

from gradviz.analysis.runs import loss_trend, rate_sweep
from gradviz.analysis.runs.figures import number, share
from gradviz.analysis.runs.measures import Measures
from gradviz.causes.study.experiment_results import ShownCause
from gradviz.causes.study.search import Study
from gradviz.causes.training import bad_initialisation, drowned_term
from gradviz.causes.values.vanishing_or_exploding import EXPLODES, VANISHES
from gradviz.model.exhibits import Chart, Series, Table
from gradviz.model.run import UNCHANGED, Experiment, RunHistory, Sample

_MOST_LOSS_CURVES, _MOST_POINTS = 6, 60
_LOG_AXIS_RATIO = 30  # On a linear axis, a curve that is so much lower lies flat on the floor.
_NONE = "–"
_ABOUT_LAYERS = {bad_initialisation.KIND, VANISHES, EXPLODES}


def _layers(history: RunHistory) -> dict[str, list[int]]:
    layers: dict[str, list[int]] = {}
    for index, weight in enumerate(history.weights):
        layers.setdefault(weight.layer, []).append(index)
    return layers


def _norm(values: tuple[float, ...], indices: list[int]) -> float:
    return math.hypot(*(values[index] for index in indices))


def _update(before: Sample, after: Sample, indices: list[int]) -> float:
    """How far a layer moved for each step, as a share of its own size."""
    size = max(_norm(before.norms, indices), _norm(after.norms, indices))
    return _norm(after.distances, indices) / (after.step - before.step) / size if size else 0.0


def _dead_share(sample: Sample, indices: list[int]) -> float | None:
    return max(
        (s for i in indices if sample.stuck and (s := sample.stuck[i]) is not None), default=None
    )


def tables(measures: Measures, kinds: set[str]) -> Iterator[Table]:
    history = measures.history
    finite = [sample for sample in history.samples if not any(map(math.isnan, sample.norms))]
    if len(finite) < 2 and len(history.samples) > 1:
        finite = list(history.samples[:2])
    if not finite:
        return
    last = next((sample for sample in reversed(finite) if sample.standing), None)
    rows = []
    for name, indices in _layers(history).items():
        stuck = _dead_share(last, indices) if last else None
        rows.append(
            (
                name,
                number(_norm(last.gradients, indices), 2) if last and last.gradients else _NONE,
                number(_update(finite[-2], finite[-1], indices), 2) if len(finite) > 1 else _NONE,
                _NONE if stuck is None else share(stuck),
            )
        )
    columns = ("layer", "gradient norm", "update / weight", "dead or saturated")
    is_detail = kinds.isdisjoint(_ABOUT_LAYERS)
    yield Table(f"Layers at step {finite[-1].step:,}", columns, tuple(rows), is_detail)
    if last and last.standing and len(last.pulls) > 1:
        total, terms = (
            sum(last.pulls) or math.nan,
            zip(history.terms, last.standing.terms, last.pulls, strict=True),
        )
        parts = tuple(
            (term.name, number(value), share(norm / total)) for term, value, norm in terms
        )
        yield Table(
            f"Terms of the loss at step {last.step:,}",
            ("term", "value", "share of gradient"),
            parts,
            is_detail=drowned_term.KIND not in kinds,
        )


def charts(study: Study, cause: ShownCause | None, kinds: set[str]) -> Iterator[Chart]:
    about_layers = not kinds.isdisjoint(_ABOUT_LAYERS)
    for chart, matters in (
        (_loss(study, cause), True),
        (_accuracy(study.history), cause is None),
        (_sweep(study, cause), bool(cause and cause.copy.change.rate)),
        *((chart, about_layers) for chart in _by_layer(study.measures)),
        (_by_term(study.measures), drowned_term.KIND in kinds),
    ):
        if chart and any(_is_worth_drawing(series, matters) for series in chart.series):
            yield replace(chart, is_detail=not matters)


def _is_worth_drawing(series: Series, matters: bool) -> bool:
    """A line between a run's two ends would pass for its course, so only a finding calls for it."""
    return len(series.x) > (1 if matters else 2) and any(series.y)


def _series(label: str, points: list[tuple[float, float]]) -> Series:
    return Series(label, tuple(x for x, _ in points), tuple(y for _, y in points))


def _curve(trial: Experiment) -> list[tuple[float, float]]:
    """The means of a few dozen stretches of steps."""
    losses, width = trial.losses, -(-len(trial.losses) // _MOST_POINTS)
    starts = range(0, len(losses), width)
    return [
        (start * trial.steps / len(losses), _mean(losses[start : start + width]))
        for start in starts
    ]


def _mean(losses: tuple[float, ...]) -> float:
    return fmean(losses) if all(map(math.isfinite, losses)) else math.nan


def _needs_log_axis(series: list[Series]) -> bool:
    values = [y for one in series for y in one.y if math.isfinite(y)]
    return bool(values) and min(values) > 0 and max(values) > _LOG_AXIS_RATIO * min(values)


def _loss(study: Study, cause: ShownCause | None) -> Chart:
    history, measures = study.history, study.measures
    replayed = [(float(s.step), s.standing.loss) for s in measures.samples if s.standing]
    own = loss_trend.own_curve(history.logs)
    label = "your run" if len(own) > 1 else "your run, replayed"
    series = [Series(label, *_columns(own if len(own) > 1 else replayed), role="own")]
    if validation := loss_trend.own_curve(history.logs, "val_loss"):
        series.append(_series("your validation", validation))
    if UNCHANGED in study.trials:
        series.append(_series("an unchanged copy", _curve(study.trials[UNCHANGED])))
    if cause:
        label = f"a copy with {cause.copy_with}{'' if cause.keeps_loss else ' (its own loss)'}"
        series.append(Series(label, *_columns(_curve(cause.copy)), role="better"))
    for suspect in study.suspects:
        trial = suspect.change and study.trials.get(suspect.change)
        if trial and suspect.keeps_loss and not (cause and trial is cause.copy):
            series.append(_series(f"a copy with {suspect.copy_with}", _curve(trial)))
    shown = series[:_MOST_LOSS_CURVES]
    note = f"{len(shown)} of {len(series)} curves" if len(shown) < len(series) else ""
    return Chart("Loss", "step", "loss", tuple(shown), log_y=_needs_log_axis(shown), note=note)


def _accuracy(history: RunHistory) -> Chart | None:
    """Or whatever other metric Keras logged for both training and validation."""
    logged = history.logs.epochs[-1].values if history.logs.epochs else {}
    names = (name for name in logged if f"val_{name}" in logged and not name.endswith("loss"))
    if (name := next(names, None)) is None:
        return None
    series = (
        Series("your run", *_columns(loss_trend.own_curve(history.logs, name)), role="own"),
        _series("your validation", loss_trend.own_curve(history.logs, f"val_{name}")),
    )
    return Chart("Training and validation", "step", name, series)


def _columns(points: list[tuple[float, float]]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return tuple(float(x) for x, _ in points), tuple(y for _, y in points)


def _sweep(study: Study, cause: ShownCause | None) -> Chart | None:
    own = study.history.updates.rate
    swept = rate_sweep.swept(study.trials)
    if own is None or len(swept) < 3:
        return None
    points = sorted((trial.change.rate or own.value, trial.held_out.loss) for trial in swept)
    series = [Series("copies", *_columns([point for point in points if point[0] > 0]), role="own")]
    marks = [("your learning rate", own.value)] if own.value > 0 else []
    if cause and len(cause.suspects) == 1 and cause.copy.change.rate:
        marks.append(("suggested", cause.copy.change.rate))
    title = f"Loss after {study.steps:,} steps, by learning rate"
    return Chart(
        title, "learning rate", "loss", tuple(series), True, _needs_log_axis(series), tuple(marks)
    )


def _by_layer(measures: Measures) -> Iterator[Chart]:
    history, layers = measures.history, list(_layers(measures.history).items())
    measured = [sample for sample in measures.samples if sample.gradients]

    def chart(
        title: str, unit: str, points: Callable[[list[int]], list[tuple[float, float]]]
    ) -> Chart:
        series = [_series(name, found) for name, indices in layers if (found := points(indices))]
        return Chart(title, "step", unit, tuple(series), log_y=_needs_log_axis(series))

    yield chart(
        "Gradient norm", "norm", lambda own: [(s.step, _norm(s.gradients, own)) for s in measured]
    )
    pairs = list(pairwise(history.samples))
    yield chart(
        "Update-to-weight ratio",
        "per step",
        lambda own: [(b.step, _update(a, b, own)) for a, b in pairs],
    )
    yield chart(
        "Dead or saturated units",
        "share",
        lambda own: [
            (s.step, stuck) for s in measured if (stuck := _dead_share(s, own)) is not None
        ],
    )


def _by_term(measures: Measures) -> Chart | None:
    terms = measures.history.terms
    known = [
        (s.step, s.standing.terms) for s in measures.samples if s.standing and s.standing.terms
    ]
    series = [
        _series(term.name, [(step, values[i]) for step, values in known])
        for i, term in enumerate(terms)
    ]
    return (
        Chart(
            "Terms of the loss, replayed",
            "step",
            "value",
            tuple(series),
            log_y=_needs_log_axis(series),
        )
        if len(terms) > 1
        else None
    )
