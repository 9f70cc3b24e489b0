"""What a study had to leave out, and what its results rest on."""

from __future__ import annotations

from collections.abc import Iterator

from gradviz.analysis.runs import figures
from gradviz.analysis.runs.budget import SHORTEST_COPY
from gradviz.analysis.runs.measures import FEWEST_STEPS
from gradviz.causes.study.search import Study
from gradviz.causes.values.caveats import why_not
from gradviz.model.run import UNCHANGED, RunHistory

_FULL_SEARCH = 100  # steps for each copy


def gaps(study: Study) -> Iterator[str]:
    history, budget = study.history, study.budget
    if history.obstacle and history.obstacle.kind == "function-gone":
        yield (
            "The model, or its traced step, no longer exists, so the run could not be measured or "
            "copied. Keep it in a variable outside your function, and train again."
        )
    elif history.obstacle:
        yield (
            "The run could not be measured, or copied for experiments: "
            f"{why_not(history.obstacle)}."
        )
    elif history.steps + history.steps_before < FEWEST_STEPS and not study.is_wanted:
        if not study.measures.does_well():
            yield f"It takes at least {FEWEST_STEPS} steps to see where a run is going."
    elif not study.measures.is_measurable:
        yield _why_not_measurable(history)
    elif study.is_wanted and not study.is_affordable:
        yield (
            "No copies of the model were trained, so the learning rate, the scale of the data and "
            f"the initial weights were not tested: one step counts as {budget.step_cost:,.0f}, "
            f"of a budget of {budget.limit:,}. "
            f"{_allowing(budget.needed_for(min(2 * SHORTEST_COPY, history.steps)))}"
        )
    elif study.is_wanted and study.ends_too_soon:
        yield (
            "No copies of the model were trained: the run went wrong only after the "
            f"{study.steps:,} steps that one may take. "
            f"{_allowing(budget.needed_for(history.steps))}"
        )
    elif study.is_wanted and UNCHANGED in study.trials and not study.results.reproduce_the_run:
        copied = figures.result(study.results.unchanged.trained, True, True)
        real = figures.result(study.measures.performance_after(study.steps), False, True)
        yield (
            "An unchanged copy of the model does not behave as your run did: after "
            f"{figures.steps(study.steps)} it has {copied}, and your run had {real}. So "
            "experiments would prove nothing. The cause may lie in the order of the batches, or in "
            "what your code does between steps."
        )
    elif study.is_out_of_steps and study.results.cause() is None:
        yield f"The budget ran out after {len(study.trials)} copies. {_allowing(2 * budget.limit)}"
    elif _were_too_brief(study):
        yield (
            f"A step of this model is costly, so only a few copies were trained, for "
            f"{figures.steps(study.steps)} each. A full search may find more. "
            f"{_allowing(budget.needed_for(min(_FULL_SEARCH, history.steps)))}"
        )


def _were_too_brief(study: Study) -> bool:
    is_open = study.is_wanted and not study.measures.has_learnt and not study.results.cause()
    return study.budget.is_tight and is_open


def _why_not_measurable(history: RunHistory) -> str:
    if history.is_in_parts:
        return (
            "The gradients of this loss are taken in several calls, each for some of the weights. "
            "gradviz can score and copy a run only if one call takes them all."
        )
    if history.rivals:
        why = "Another loss trains the same model in turn, as in a GAN, and works against it."
    elif history.outputs or history.policy:
        why = "The targets, or their weights, come from rewards or from a model that changes."
    elif history.is_resumed:
        why = "This loss has no targets to compare with, and an earlier run had already lowered it."
    else:
        why = "This loss has no targets to compare with, and need not fall to zero."
    return f"{why} So the loss does not tell whether the model learns, and no experiments were run."


def _allowing(budget: int) -> str:
    return f"To allow it, run %config GradvizMagics.training_steps = {budget}, and check again."


def caveats(study: Study) -> Iterator[str]:
    history = study.history
    if not history.has_first_weights and history.samples:
        drawn = "Others of the same distribution stand in. " if history.samples[0].standing else ""
        yield (
            f"The initial weights were too large to keep. {drawn}To keep them, set %config "
            f"GradvizMagics.max_bytes = {history.bytes_needed} and train again."
        )
    if count := len(study.trials):
        judged = "and scored on held-out rows" if history.holds_out else "too few to hold any out"
        copies = "copy of the model was" if count == 1 else "copies of the model were"
        yield (
            f"{count} {copies} trained on {history.rows:,} rows, {judged}. Your own model is "
            "unchanged."
        )
