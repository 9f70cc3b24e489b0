"""How well some weights do."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Score(NamedTuple):
    """How well predictions match their targets, by a measure that no scaling changes."""

    measure: Literal["accuracy", "AUC", "R²"]
    value: float  # 1 is perfect
    baseline: float  # of always predicting the majority class, or the mean
    rows: int
    # What a metric may give that leaves out the loss's weights, or its mask too.
    unweighted: tuple[float, ...] = ()
    standard_error: float = 0.0  # of `value`, from how the rows differ


class Performance(NamedTuple):
    """How one set of weights does on some batches."""

    loss: float
    scores: tuple[Score, ...] = ()  # one for each output that has targets
    terms: tuple[float, ...] = ()
