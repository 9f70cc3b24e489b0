"""When a run does well, and when a copy behaves as the run did.

All of it rests on the remaining error: the share that is left of the error of always predicting the
mean or the majority class. It is 0 for a perfect model, and 1 for one that has learnt nothing.

The thresholds here and in the causes of a run are chosen, not fitted, and each gives its reason.
`tests/runs` and `python -m benchmarks accuracy` check them together.
"""

from __future__ import annotations

import math
from functools import cached_property
from statistics import fmean

from gradviz.model.run import Experiment, RunHistory
from gradviz.model.scores import Performance, Score

# Levels of the remaining error.
LEARNS = 0.8  # Below this, a run has learnt something.
WELL = 0.3  # Below this, no cause is searched for: noisy labels alone can leave as much.
GOOD = 0.15  # A change that leaves less needs no second one.
VERY_WELL = 0.08  # Below this, not even a proven flaw is an error.
FEWEST_STEPS = 10  # With fewer, the trend of a loss is lost in the noise of its batches.

# A loss with no targets has an unknown floor, so it is judged by the share left of its first value.
_FALLEN_LOSS = 0.7  # Below this it does well.

CLEAR_GAIN = 0.2  # A change that removes less of the error, and does not halve it, does little.
# In standard errors. They are wide, since the luckiest of a dozen copies is picked.
_LUCK_OF_R2, _LUCK_OF_ACCURACY = 1.5, 2.8
_RAREST_CLASS = 0.01  # This keeps the odds finite.

# An unchanged copy has other batches than the run. It may halve the run's error, and gain this
# much more, or lose the second amount: only a copy that learns where the run did not misleads.
_COPY_MAY_GAIN, _COPY_MAY_LOSE = 0.05, 0.4
_DRIFT_RATIO = 3  # So much less error on the last batches is no luck of the draw.
FEWEST_SCORED_ROWS = 32  # This is Keras's default batch. A score on fewer rows is mostly noise.
_MOST_SHORTENING = 3  # A copy is cut to the length of a sample, but by no more than this factor.
_STEPS_BEFORE_NAN = 3  # A diverging loss grows for a few steps before it overflows.


def error_of(score: Score) -> float:
    if math.isnan(score.value):
        return 1.0
    room = 1 - score.baseline
    return min(max((1 - score.value) / room, 0.0), 1.0) if room > 0 else float(score.value < 1)


def mean_error_of(performance: Performance) -> float:
    return fmean(map(error_of, performance.scores))


def most_error_of(score: Score) -> float:
    """What other rows of the same data would hardly exceed."""
    return error_of(score._replace(value=score.value - 2 * score.standard_error))


def luck_in(score: Score) -> float:
    """The error that the luckiest of many copies may seem to remove on so few rows."""
    if score.measure == "R²":
        return _LUCK_OF_R2 / math.sqrt(score.rows)
    odds = score.baseline / max(1 - score.baseline, _RAREST_CLASS)
    return _LUCK_OF_ACCURACY * math.sqrt(odds / max(score.rows, 1))


class Measures:
    def __init__(self, history: RunHistory) -> None:
        self.history = history
        self.samples = [sample for sample in history.samples if sample.standing is not None]
        self.performances = [sample.standing for sample in self.samples if sample.standing]
        self.losses = [performance.loss for performance in self.performances]

    @cached_property
    def is_scored(self) -> bool:
        """Whether predictions can be compared with targets that stay as they are."""
        outputs = self.history.outputs
        is_a_game = self.history.rivals or self.history.policy
        return bool(outputs) and all(o.is_fixed for o in outputs) and not is_a_game

    @cached_property
    def is_measurable(self) -> bool:
        """Without targets, a loss that is positive and should fall is the measure."""
        history = self.history
        if self.is_scored or len(self.performances) < 2:
            return len(self.performances) > 1
        is_error = not any(loss < 0 for loss in self.losses) and self.losses[0] > 0
        is_plain = not (history.outputs or history.rivals or history.policy or history.is_resumed)
        is_descent = not any(weight.climbs for weight in history.weights)
        return is_error and is_plain and is_descent and all(t.sign > 0 for t in history.terms)

    @property
    def final_scores(self) -> tuple[Score, ...]:
        return self.performances[-1].scores if self.is_scored and self.performances else ()

    def remaining_error(self, performance: Performance) -> float:
        if self.is_scored:
            return mean_error_of(performance)
        left = performance.loss / self.losses[0]
        return min(max(left, 0.0), 1.0) if math.isfinite(left) else 1.0

    @property
    def initial_error(self) -> float:
        return self.remaining_error(self.performances[0])

    @cached_property
    def final_error(self) -> float:
        """Targets may drift, so the last batches get their say."""
        recent = self.history.recent if self.has_drifted else None
        return min(map(self.remaining_error, filter(None, [self.performances[-1], recent])))

    @property
    def has_drifted(self) -> bool:
        recent = self.history.recent
        if not self.is_scored or recent is None:
            return False
        if min(score.rows for score in recent.scores) < FEWEST_SCORED_ROWS:
            return False
        overall = self.remaining_error(self.performances[-1])
        return self.remaining_error(recent) < overall / _DRIFT_RATIO

    @property
    def has_learnt(self) -> bool:
        """Something, and more than luck gives on the rows that were measured."""
        return self.final_error < min(LEARNS, 1 - max(map(luck_in, self.final_scores), default=0.0))

    def does_well(self, level: float = WELL) -> bool:
        if not self.is_measurable:
            return False
        if not self.is_scored:
            return self.final_error < _FALLEN_LOSS
        worst = max(map(error_of, self.final_scores))
        return (self.final_error if self.has_drifted else worst) < level

    @cached_property
    def has_diverged(self) -> bool:
        """Whether the loss was ever twice what it began with, or is no number any more."""
        first = self.losses[0] if self.losses else math.nan
        return math.isfinite(first) and not all(loss <= first + abs(first) for loss in self.losses)

    def experiment_length(self, most: int) -> int:
        """The step of a sample, so that copies can be compared with the run at that step."""
        within = max((sample.step for sample in self.samples if sample.step <= most), default=0)
        longest = min(most, self.history.steps)
        return within if _MOST_SHORTENING * within >= longest else longest

    def performance_after(self, steps: int) -> Performance:
        later = (s.standing for s in self.samples if s.step >= steps and s.standing)
        return next(later, self.performances[-1])

    def is_reproduced_by(self, unchanged: Experiment, steps: int) -> bool:
        """Whether a copy with nothing changed fails as the run did."""
        real, first = self.performance_after(steps), self.losses[0]
        if not math.isfinite(self.losses[-1]) and unchanged.trained.loss < first + abs(first) / 2:
            return False  # The run ended in NaN, and this copy is not even on the way there.
        if not math.isfinite(unchanged.trained.loss):
            return self.has_diverged or not math.isfinite(real.loss)
        copied, own = self.remaining_error(unchanged.trained), self.remaining_error(real)
        # Of a large model few samples are kept, and the copy may end between two.
        earlier = [s.standing for s in self.samples if s.step <= steps and s.standing][-1:]
        worst = max([own, *map(self.remaining_error, earlier)])
        return own / 2 - _COPY_MAY_GAIN <= copied <= worst + _COPY_MAY_LOSE

    def neglected_output(self, gradient_norms: tuple[float, ...]) -> int:
        """Of those that do badly, the one whose term has the smallest share of the gradient."""
        outputs, scores = self.history.outputs, self.final_scores
        return min(
            range(len(scores)),
            key=lambda i: (error_of(scores[i]) < WELL, gradient_norms[outputs[i].term]),
        )

    def progress(self, better: Experiment) -> float:
        """How much of what this copy gained the run has gained itself."""
        gain = self.initial_error - self.remaining_error(better.held_out)
        return (self.initial_error - self.final_error) / max(gain, 1e-9)

    def fell_until_nan(self, unchanged: Experiment) -> bool:
        """Then the NaN comes from an op, as in log(0), and not from steps that grew."""
        *losses, last = unchanged.losses
        if math.isfinite(last) or len(losses) <= _STEPS_BEFORE_NAN:
            return False
        first = losses[0]
        return max(losses[-_STEPS_BEFORE_NAN:]) < first and max(losses) < first + abs(first)
