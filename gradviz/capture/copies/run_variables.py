"""The variables of a run: their names and lines, how each is updated, and which were made anew."""

from __future__ import annotations

from dataclasses import replace

from gradviz.capture.copies import weight_history
from gradviz.capture.copies.hyperparameter_lines import HyperparameterLines
from gradviz.capture.copies.update_rule import UpdateRule
from gradviz.capture.execute import run_step
from gradviz.capture.execute.run_step import VariableId
from gradviz.capture.read.assemble import LiveGraph
from gradviz.capture.record.runs.sampling import Snapshot
from gradviz.capture.record.runs.step_counting import EagerForm
from gradviz.capture.record.runs.training_runs import TrainingRun
from gradviz.capture.record.tensors.nodes import Resource
from gradviz.model.graph import Site
from gradviz.model.run import RecreatedWeights, RunHistory, Weight

_FEWEST_STEPS = 3  # In fewer, a variable may just be built lazily by the first.


def named(
    history: RunHistory,
    run: TrainingRun,
    live: LiveGraph,
    first: Snapshot,
    hyperparameters: HyperparameterLines,
) -> RunHistory:
    assert live.asked is not None
    graph, described, built = live.graph, list[Weight](), None
    names = {source.tensor: source.name for source in graph.request.sources}
    pairs = zip(live.asked.sources or (), run.sources, strict=False)
    sources = [(source, live.lookup.find(given)) for given, source in pairs if source is not None]
    for weight, (source, place), values in zip(
        history.weights, sources, first.weights, strict=True
    ):
        name = names.get(place, weight.name) if place else weight.name
        stack, initialiser = hyperparameters.weight(
            source, graph.ops[place.op].site if place else Site()
        )
        layer = getattr(hyperparameters.layer_of(source), "name", "")
        layer = layer if layer and "_cell" not in layer else name.rpartition("/")[0] or name
        start, made = weight_history.start_of(values, weight.shape), next(iter(stack), None)
        built = built or next(reversed(stack), None)
        described.append(Weight(name, layer, weight.shape, made, initialiser, start))
    return replace(history, asked=graph.request.site.line, weights=tuple(described), built=built)


def alternating_runs(others: list[TrainingRun], live: LiveGraph) -> list[TrainingRun]:
    """Runs that train what this loss uses, or copies of it, as meta-learning does."""
    used: set[VariableId] = {raw for raw in live.raw if isinstance(raw, Resource)}
    used |= {op.name for op in live.graph.ops if op.role == "variable"}
    return [other for other in others if not used.isdisjoint(other.own) or other.rebuilt > 0]


def share_a_loss(run: TrainingRun, others: list[TrainingRun]) -> bool:
    """Whether they are only the parts of one model, each with a request of its own."""
    own, *theirs = (getattr(run_step.request_of(one), "targets", ()) for one in (run, *others))
    return bool(own and theirs) and all(
        list(map(id, targets)) == list(map(id, own)) for targets in theirs
    )


def recreated_weights(
    run: TrainingRun, live: LiveGraph, hyperparameters: HyperparameterLines
) -> RecreatedWeights | None:
    """The variables of the loss that were made after the run had begun."""
    graph = live.graph
    if run.resets:
        return RecreatedWeights(
            (), True, run.resets, hyperparameters.sites.of_stack(run.reset_stack).frames, True
        )
    form = getattr(run_step.usual_batch(run), "form", None)
    since = form.since if isinstance(form, EagerForm) and not run.rebuilt else run.first_seq
    # Any other variable that is made in the loop probably just holds a batch.
    known = [
        (variable.op, raw)
        for variable in graph.variables
        if variable.trainable
        and isinstance(raw := live.raw[variable.op], Resource)
        and (raw in run.own or graph.ops[variable.op].scope)
    ]
    new = [(op, raw) for op, raw in known if raw.seq > since]
    if not new or (not run.rebuilt and (run.style != "eager" or run.steps < _FEWEST_STEPS)):
        return None
    stack = hyperparameters.weight(new[0][1], graph.ops[new[0][0]].site)[0]
    if is_all := len(new) == len(known):
        stack = hyperparameters.from_the_step(stack, graph.request.site.frames)
    return RecreatedWeights(
        names=tuple(graph.ops[op].name for op, _ in new),
        is_all=is_all,
        times=run.rebuilt + 1 if run.rebuilt else run.steps,
        made=stack,
        is_comparison=hyperparameters.loop_uses_its_variable(stack),
    )


def with_moves(described: tuple[Weight, ...], rule: UpdateRule) -> tuple[Weight, ...]:
    found, is_negative = [], rule.rates[0][1] < 0
    for index, (weight, move) in enumerate(zip(described, rule.moves, strict=True)):
        path = move.path
        found.append(
            replace(
                weight,
                updated=path.site.line if path else None,
                is_updated=path is not None,
                climbs=move.slope != 0 and (move.slope < 0) != is_negative,
                is_overwritten=move.overwrites,
                gradient_of=path.gradient if path and path.gradient != index else None,
            )
        )
    return tuple(found)
