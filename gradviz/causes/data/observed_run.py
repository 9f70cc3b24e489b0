"""What the causes in this folder are given."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gradviz.analysis.runs import figures, validation
from gradviz.analysis.runs.measures import CLEAR_GAIN, WELL, Measures
from gradviz.model.evidence import Evaluation, Evidence
from gradviz.model.graph import Frame
from gradviz.model.run import Experiment, RunHistory
from gradviz.model.scores import Performance

# A copy trains on a sample of the rows, so it may leave more error than a run that does well.
_COPY_GENERALISES = 2 * WELL


@dataclass
class ObservedRun:
    measures: Measures
    # An unchanged copy. It shuffles its rows, and is judged on some that it has not seen.
    copy: Experiment | None = None
    is_searched: bool = False  # the experiments are over, and have shown no cause

    @property
    def history(self) -> RunHistory:
        return self.measures.history

    @property
    def evidence(self) -> Evidence:
        return self.history.evidence

    @property
    def line(self) -> Frame | None:
        return self.history.line

    def error_of(self, performance: Performance) -> float:
        return self.measures.remaining_error(performance)

    @cached_property
    def has_bad_validation(self) -> bool:
        measures = self.measures
        return measures.has_learnt and any(one.is_bad for one in validation.results(measures))

    def bad_evaluations(self) -> Iterator[Evaluation]:
        """Those that score badly here, unless Keras's own figures say that all is well."""
        measures = self.measures
        for one in self.evidence.evaluations if measures.is_scored and measures.has_learnt else ():
            if one.standing and (one.kind == "own" or self.has_bad_validation):
                if not validation.generalises(measures, one.standing):
                    yield one

    @property
    def worst_error(self) -> float:
        """The remaining error of the run's model wherever it was seen to do worst."""
        others = [self.evidence.modes.inference, *(e.standing for e in self.bad_evaluations())]
        return max([self.measures.final_error, *(self.error_of(one) for one in others if one)])

    @property
    def _is_validated(self) -> bool:
        return any(validation.results(self.measures))

    @property
    def wants_a_copy(self) -> bool:
        """Whether one would tell apart causes that look alike."""
        stream = self.evidence.stream
        # Rows that had lost their targets could not do well in validation.
        may_be_misaligned = stream and stream.pipeline.lone_shuffle and not self._is_validated
        is_doubtful = may_be_misaligned or (stream and self.worst_error > WELL)
        return bool(self.measures.is_scored and (is_doubtful or self.has_bad_validation))

    @property
    def copy_generalises(self) -> bool:
        """Whether it is known to do well on rows that it has not seen."""
        if self.copy is None or not self.history.holds_out:
            return False
        return self.error_of(self.copy.held_out) < _COPY_GENERALISES


def is_clearly_less(error: float, than: float, gain: float = CLEAR_GAIN) -> bool:
    return error < min(than / 2, than - gain)


def reached(performance: Performance, is_named: bool = True) -> str:
    if is_named:
        return figures.result(performance, is_named, with_loss=False)
    return " and ".join(map(figures.score_value, performance.scores[:2]))


def described(evaluation: Evaluation, what: str) -> str:
    """Such as "validation inputs", or "inputs given to `predict`"."""
    if evaluation.kind in ("evaluate", "predict"):
        return f"{what} given to `{evaluation.kind}`"
    is_validation = evaluation.kind == "validation" or evaluation.standing
    return f"validation {what}" if is_validation else f"{what} of this call"
