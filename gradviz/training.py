"""Goes on from a step to its run. The causes plan experiments, and copies carry them out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from gradviz.analysis.runs import loss_trend, own_results
from gradviz.analysis.runs.measures import FEWEST_STEPS, Measures
from gradviz.capture.compat import private_names
from gradviz.causes.study import NO_RUN, Study, is_cut, with_glance, with_study
from gradviz.causes.study.own_code import verdicts
from gradviz.causes.study.own_code.verdicts import TrialVerdict
from gradviz.causes.study.summary_text import is_rebuilt_as_it_trains
from gradviz.model import faults
from gradviz.model.collector import collector_paused
from gradviz.model.diagnosis import NOT_LEARNING, Diagnosis, by_severity
from gradviz.model.options import CheckOptions
from gradviz.model.run import ExperimentFailed, OutOfTime, RunHistory
from gradviz.model.run_so_far import PracticeRun
from gradviz.model.settings import settings
from gradviz.model.trial import RunResult
from gradviz.render.verdict import earns_a_tick

if TYPE_CHECKING:
    from gradviz.capture.copies.runner import ExperimentRunner
    from gradviz.capture.read.assemble import LiveGraph


# A run's own cause may bring these about, so they do not end a bare check.
_MAY_BE_SYMPTOMS = ("zero-gradient", "non-finite-gradient", "not-trained", "silent-broadcast")
_BLOWN_UP = 2.0  # times its first value; the losses of single batches differ by less
_NOT_FINAL = "This is not final: gradviz is training copies of the model, each with one change."


def is_called_for(diagnosis: Diagnosis, step: list[LiveGraph], namespace: dict[str, Any]) -> bool:
    """Whether the step leaves a question open, and has a run behind it that can tell."""
    if any(f.severity == "error" and f.kind not in _MAY_BE_SYMPTOMS for f in diagnosis.findings):
        return False
    with faults.contained("Looking at the run"), private_names.optional("", lambda _: None):
        from gradviz.capture.copies import runner
        from gradviz.capture.record.runs.step_counting import last_runs

        for live in step:
            if live.asked is not None and (runs := last_runs(live.asked)):
                if runs[0].steps + runs[0].steps_before >= FEWEST_STEPS:
                    return True
                with runner.opened(runs, namespace, False) as found:
                    history = found.glance(len(live.graph.ops))
                has_weights = any(source.is_variable for source in diagnosis.sources)
                return is_troubled(history) or (has_weights and is_rebuilt_as_it_trains(history))
    return False


class Explained(NamedTuple):
    diagnosis: Diagnosis
    study: Study | None = None
    # The diagnosis again, with what trials have shown in place of what the copies did.
    restate: Callable[[TrialVerdict], Diagnosis] | None = None


def explain(
    diagnosis: Diagnosis, read: list[LiveGraph], namespace: dict[str, Any], options: CheckOptions
) -> Explained:
    """Add why the last run did not learn to the diagnosis of its last step.

    `read` are graphs of requests just as TensorFlow was given them, which need no second reading.
    """
    gaps: list[str] = []
    with (
        faults.contained("Looking at the run", gaps.append),
        private_names.optional("looking at a run", gaps.append),
    ):
        from gradviz.capture.copies import runner
        from gradviz.capture.record.runs.step_counting import last_runs

        if not (runs := last_runs()):
            return Explained(replace(diagnosis, gaps=(*diagnosis.gaps, NO_RUN)))
        with runner.opened(runs, namespace, not options.quiet) as found:
            is_enough = None if options.training else partial(_is_enough, diagnosis, options)
            with collector_paused():
                history = found.survey(read, is_enough)
            study = Study(history, settings.training_steps, is_cut(diagnosis))
            try:
                stopped = _experiment(diagnosis, study, found, options)
            except KeyboardInterrupt:
                stopped = f"You interrupted the check after {len(study.trials)} experiments."
                options.tell_early(with_study(diagnosis, study, stopped), True)
                raise
            untried = verdicts.before_any_trial(study, may_offer=not options.is_forecast)
            told = with_study(diagnosis, study, stopped, untried)
            return Explained(told, study, partial(with_study, diagnosis, study, ""))
    return Explained(replace(diagnosis, gaps=(*diagnosis.gaps, *gaps)))


def _is_enough(diagnosis: Diagnosis, options: CheckOptions, history: RunHistory) -> bool:
    """Whether the measurements so far show no trouble. If copies must follow, the user is told."""
    study = Study(history, settings.training_steps, is_cut(diagnosis))
    if history.gan:  # It has a measurement of its own, and never gets a tick.
        return not with_study(diagnosis, study).findings
    if not any(study.plans()):
        return study.measures.does_well() and earns_a_tick(with_study(diagnosis, study))
    if study.is_wanted and not options.quiet:
        options.tell_early(_so_far(diagnosis, study), False)
    return False


def result(namespace: dict[str, Any]) -> RunResult | None:
    """How the last run ended, which is what a trial is asked."""
    from gradviz.capture.copies import runner
    from gradviz.capture.record.runs.step_counting import last_runs

    if not (runs := last_runs()):
        return None
    with runner.opened(runs, namespace, False) as found:
        return own_results.of_run(Measures(found.survey()))


def _experiment(
    diagnosis: Diagnosis, study: Study, runner: ExperimentRunner, options: CheckOptions
) -> str:
    """Returns why the experiments ended early, if they did."""
    try:
        for plan in study.plans():
            has_news = not study.trials or study.results.cause()
            if has_news and study.is_wanted and not options.quiet:
                options.tell_early(_so_far(diagnosis, study), False)
            study.trials[plan.change] = runner.train(*plan)
    except ExperimentFailed as error:
        return f"A copy of the model could not be trained ({error}), so experiments were left out."
    except OutOfTime:
        return (
            f"Time ran out after {len(study.trials)} experiments. To allow more: "
            f"%config GradvizMagics.training_seconds = {4 * settings.training_seconds:g}"
        )
    return ""


def _so_far(diagnosis: Diagnosis, study: Study) -> Diagnosis:
    known = with_study(diagnosis, study, _NOT_FINAL)
    return replace(known, gaps=(_NOT_FINAL,))


def as_a_forecast(diagnosis: Diagnosis, practice: PracticeRun) -> Diagnosis:
    """The question was whether the model would learn, so a plain no is an error."""
    findings = (
        replace(finding, severity="error")
        if practice.is_full_length and (finding.kind, finding.severity) == (NOT_LEARNING, "warning")
        else finding
        for finding in diagnosis.findings
    )
    done = f"gradviz fitted the model for {practice.steps:,} steps, and then put it back as it was."
    done += " The batches that it took from your generator are used up." * practice.uses_up_data
    return replace(
        diagnosis, findings=tuple(by_severity(findings)), caveats=(*diagnosis.caveats, done)
    )


def is_troubled(history: RunHistory) -> bool:
    """Whether a run of a few steps already shows that something is wrong.

    Weights that stand still do not: a few gradients are often taken only for a look.
    """
    own = loss_trend.of_history(history)
    if own is None or history.steps + history.steps_before < 2:
        return False
    return not own.last <= own.first + _BLOWN_UP * abs(own.first)


def glance(diagnosis: Diagnosis, live: LiveGraph, namespace: dict[str, Any]) -> Diagnosis:
    """For a plain check that found no error: say if the run behind it got nowhere."""
    with faults.contained("Looking at the run"), private_names.optional("", lambda _: None):
        from gradviz.capture.record.runs.step_counting import last_runs

        if live.asked is not None and (runs := last_runs(live.asked)):
            from gradviz.capture.copies import runner

            with runner.opened(runs, namespace, False) as found:
                return with_glance(diagnosis, found.glance(len(live.graph.ops)))
    return diagnosis
