"""Chooses the experiments for a run, one by one, within a budget of steps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from gradviz.analysis.runs import rate_probe, rate_sweep
from gradviz.analysis.runs.budget import SHORTEST_COPY, Budget
from gradviz.analysis.runs.measures import FEWEST_STEPS, GOOD, VERY_WELL, Measures
from gradviz.causes import data, training
from gradviz.causes.data.observed_run import ObservedRun
from gradviz.causes.study.experiment_results import ExperimentResults, joined
from gradviz.causes.training.run_finding import RunFinding
from gradviz.causes.training.suspect import Suspect
from gradviz.causes.training.wrong_learning_rate import TOO_LOW
from gradviz.model.run import UNCHANGED, Change, Experiment, RunHistory

_UNCHANGED_COPIES = 3  # With so many, one may be lucky.
_SINGLE_BATCH_STEPS = 300  # A sound model overfits one batch in so many.
_MOST_PAIRED = 3  # Each suspect that is paired costs a sweep.
_LONGEST = 0.25  # of all the steps. A copy that needs more would keep every user waiting.
_NEAR_RATE = 10.1  # times the best of the probes, which are no finer than that
_PARTLY = 0.12  # With less error left, no change can gain enough to count.
_HALF_LEARNT = 0.5  # A cause whose copy leaves more error may not be the main one.


class Plan(NamedTuple):
    change: Change
    steps: int


class Study:
    """Whoever runs a plan puts its result into `trials` before asking for the next."""

    def __init__(self, history: RunHistory, limit: int, is_explained: bool) -> None:
        """`limit` is in steps of a small model. `is_explained` says that a gradient is cut."""
        self.history, self.measures = history, Measures(history)
        self.budget, self.is_explained = Budget(limit, history), is_explained
        self.suspects = training.suspects(self.measures)
        self.steps = self.budget.copy_length(sum(bool(one.change) for one in self.suspects))
        if not self.budget.is_tight:
            self.steps = self.measures.experiment_length(self.steps)
        self.alternatives = training.alternatives(self.measures, self.steps)
        self.trials: dict[Change, Experiment] = {}
        self.results = ExperimentResults(
            self.measures,
            self.suspects,
            self.alternatives,
            self.trials,
            self.steps,
            self.budget.is_tight,
        )
        self.is_out_of_steps = False  # before each suspect and the learning rate were tested

    @property
    def is_wanted(self) -> bool:
        """Whether there is anything for experiments to find out."""
        measures = self.measures
        if not self._is_open:
            return False
        if any(suspect.certainty == "proven" for suspect in self.suspects):
            return not measures.does_well(VERY_WELL)
        if measures.does_well():
            return bool(self._testable())
        return self._is_long_enough or measures.has_diverged

    @property
    def _is_long_enough(self) -> bool:
        return self.history.steps + self.history.steps_before >= FEWEST_STEPS

    @property
    def _is_open(self) -> bool:
        """Whether the run can be measured, and no cause has been seen outright."""
        if self.is_explained or self.history.uncopied or not self.measures.is_measurable:
            return False
        if any(suspect.certainty == "seen" for suspect in self.suspects):
            return False
        return not any(found.is_error for found in self.about_data())

    def about_data(self, is_searched: bool = False) -> list[RunFinding]:
        return data.findings(ObservedRun(self.measures, self.trials.get(UNCHANGED), is_searched))

    @property
    def is_affordable(self) -> bool:
        return self.steps >= max(min(SHORTEST_COPY, self.history.steps), 1)

    @property
    def ends_too_soon(self) -> bool:
        """Whether the run was still doing well after as many steps as a copy may take."""
        measures = self.measures
        if measures.does_well():
            return False
        return measures.remaining_error(measures.performance_after(self.steps)) < GOOD

    def plans(self) -> Iterator[Plan]:
        if not self.is_affordable:
            return
        # A run may do well on its own rows, and still leave a question for an unchanged copy.
        if self._is_open and ObservedRun(self.measures).wants_a_copy:
            if self.history.steps >= FEWEST_STEPS:
                yield Plan(UNCHANGED, self.steps)
        if not self.is_wanted or self.ends_too_soon:
            return
        for changes, are_needed in (
            (self._first_changes(), True),
            (self._further_changes(), False),
        ):
            for change in changes:
                if change in self.trials:
                    continue
                if not self._affords(change):
                    self.is_out_of_steps = are_needed
                    return
                yield Plan(change, self._steps_for(change))

    def _affords(self, change: Change) -> bool:
        lengths = (self._steps_for(change), *(copy.steps for copy in self.trials.values()))
        return sum(map(self.budget.charge, lengths)) <= self.budget.own_steps

    def _steps_for(self, change: Change) -> int:
        share, history = self.budget.share, self.history
        if change.is_probe:
            return rate_probe.STEPS
        if change.takes_all_steps:
            return min(history.steps + history.steps_before, max(share, self.steps))
        if change.one_batch:
            return max(self.steps, min(share, _SINGLE_BATCH_STEPS))
        return self.steps * (change.lengthened or 1)

    def _testable(self) -> list[Suspect]:
        measures = self.measures
        testable = [suspect for suspect in self.suspects if suspect.change]
        if not measures.does_well():
            return testable
        # A run that has learnt only in part is not excused. But larger steps would merely be
        # quicker, and a much shorter copy cannot outdo it.
        is_open = measures.is_scored and self._is_long_enough and not self.budget.is_tight
        return [
            one
            for one in testable
            if one.certainty == "proven"
            or (
                is_open
                and one.kind != TOO_LOW
                and measures.final_error > max(_PARTLY, one.tolerated_error)
            )
        ]

    def _first_changes(self) -> Iterator[Change]:
        """No change, each suspect's, and the learning rate."""
        measures, results, updates = self.measures, self.results, self.history.updates
        if self.budget.is_tight and updates.rate and not measures.does_well():
            yield from rate_probe.probes(updates, self.trials)
            best = rate_probe.likely_rates(measures, self.trials)[0]
            is_near = best / _NEAR_RATE <= updates.rate.value <= best * _NEAR_RATE
            if is_near and measures.has_learnt and not self._testable():
                return
        seeds = 1 if self.budget.is_tight else _UNCHANGED_COPIES
        yield from (Change(seed=seed) for seed in range(seeds))
        if not results.reproduce_the_run:
            return
        for suspect in self._testable():
            if not (self.budget.is_tight and results.are_settled):
                yield joined(suspect)
        yield from self._repeats()
        # Under a schedule that dies away, the learning rate of its first steps tells little.
        base = next((c for c in map(joined, self._testable()) if c.holds_rate), UNCHANGED)
        if self._goes_on:
            yield from (self._rates(base)[:1] if self.budget.is_tight else self._sweep(base))
            yield from self._repeats()

    def _further_changes(self) -> Iterator[Change]:
        """Pairs, then other ways to train, and at last one batch alone."""
        measures, results, trials = self.measures, self.results, self.trials
        if not self._goes_on:
            return
        tested = [suspect for suspect in self._testable() if joined(suspect) in trials]
        tested.sort(key=lambda suspect: rate_sweep.rank(measures, trials[joined(suspect)]))
        best = tested[:_MOST_PAIRED]
        yield from (joined(*pair) for pair in combinations(best, 2))
        for base in (*map(joined, best), UNCHANGED):
            yield from self._repeats()
            if self._goes_on:
                yield from self._sweep(base)
        for change in map(joined, self.alternatives):
            yield from self._repeats()
            if (cause := results.cause()) and results.error_after(cause) < _HALF_LEARNT:
                if not (change.uses_adam and cause.copy.change.uses_adam and self._goes_on):
                    return
            if self._affords(change) and self._steps_for(change) <= max(
                _LONGEST * self.budget.own_steps, self.steps
            ):
                yield change
        yield from self._repeats()
        if results.cause() is None and not self.budget.is_tight:
            yield from rate_sweep.single_batch_changes(measures, trials)

    @property
    def _goes_on(self) -> bool:
        """Whether to look beyond the suspects."""
        measures, results = self.measures, self.results
        if not results.reproduce_the_run or measures.does_well() or results.are_settled:
            return False
        return not measures.fell_until_nan(results.unchanged)

    def _sweep(self, base: Change) -> Iterator[Change]:
        if not self.budget.is_tight:
            return rate_sweep.sweep(self.measures, self.trials, base)
        return (change for change in self._rates(base) if self._goes_on)

    def _rates(self, base: Change) -> list[Change]:
        """Those that the probes speak for."""
        own = self.history.updates.rate
        likely = rate_probe.likely_rates(self.measures, self.trials)
        return [
            base | Change(r) for r in likely if own and not math.isclose(r, own.value, rel_tol=1e-3)
        ]

    def _repeats(self) -> Iterator[Change]:
        """The best of many copies may have been lucky, so it must win again on other batches."""
        while cause := self.results.cause():
            again = replace(cause.copy.change, seed=1)
            is_worth_it = not self.budget.is_tight or self.measures.has_diverged
            if again in self.trials or not (is_worth_it and self._affords(again)):
                return
            yield again
