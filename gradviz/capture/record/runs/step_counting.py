"""Counts the steps of eager loops and of traced functions into their runs."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.framework import dtypes, ops

from gradviz.capture.record import stacks
from gradviz.capture.record.clock import tick
from gradviz.capture.record.runs import fit_datasets, pass_tracking
from gradviz.capture.record.runs.alarm import alarm
from gradviz.capture.record.runs.own_numbers import LARGEST_LOSS
from gradviz.capture.record.runs.sampling import Snapshot, Snapshots, bytes_of, read_all
from gradviz.capture.record.runs.training_runs import MOST_RUNS, TrainingRun, line_of, runs
from gradviz.capture.record.runs.weight_updates import Update, updates_in, values_of
from gradviz.capture.record.state import guarded, recorder, thread
from gradviz.capture.record.steps.calls import Body
from gradviz.capture.record.steps.notes import GradientCall, notes_of, requests_in
from gradviz.capture.record.steps.replicas import replica_of
from gradviz.capture.record.steps.step_values import values
from gradviz.capture.record.tensors.nodes import KEY, EagerNode, Resource, split
from gradviz.model.ops import ASSIGNMENTS
from gradviz.model.settings import settings

_MOST_CONSTANTS, _LARGEST_CONSTANT = 2_000, 16


class EagerForm(NamedTuple):
    asked: GradientCall
    keys: list[Any]  # of the batch's values, as in `Held.tensors`
    customs: dict[int, Any]
    since: int  # the `seq` of the step before


class TracedForm(NamedTuple):
    body: Body
    asked: weakref.ref[GradientCall]
    loss_port: int | None


class Recent:
    """What links one hook to the next."""

    def __init__(self) -> None:
        self.cell = -1
        self.run: TrainingRun | None = None  # that of the last eager step
        self.constants: dict[Any, Any] = {}  # that ops on its gradients have used
        self.bodies: dict[int, list[tuple[TrainingRun, TracedForm]]] = {}  # by the body's id
        self.first_weights: dict[tuple[Any, ...], list[Snapshot]] = {}  # of steps yet to run

    def refresh(self) -> None:
        if self.cell != recorder.cell:
            self.cell, self.run, self.bodies, self.first_weights = recorder.cell, None, {}, {}


recent = Recent()


def note_request(asked: GradientCall, gradients: list[Any], target: object) -> None:
    """A request has returned, or has been built into a graph."""
    if asked.missing is None or not values.is_capped:  # it failed, or a check made it
        return
    recent.refresh()
    if asked.graph is not None:
        updates_in(asked.graph).gradients[asked.seq] = [values_of(g) for g in gradients]
    if any(tape is not asked.tape for tape in thread.tapes):  # a part of another loss
        return
    if getattr(threading.current_thread(), "replica_id_in_sync_group", 0):
        return
    if asked.graph is None:
        runs.make_room()
        _eager_step(asked, gradients, target)
    elif asked.graph.building_function:
        _read_first_weights(variables_of(asked))


def variables_of(asked: GradientCall) -> tuple[Resource | None, ...]:
    """For each source its variable, if it is one."""
    found = []
    for source in asked.sources or ():
        if type(source) is not Resource:
            if isinstance(source, ops.SymbolicTensor):
                source = notes_of(source.graph).variables.get(source.op._id)
            else:
                source = split(source)[0]
        found.append(source if type(source) is Resource and source.variable else None)
    return tuple(found)


def _eager_step(asked: GradientCall, gradients: list[Any], target: object) -> None:
    sources = variables_of(asked)
    if not any(sources):
        return
    key = (line_of(asked.stack), sources)
    run = runs.find(key) or runs.begin(key, TrainingRun("eager", sources, asked.stack))
    loss: Any = target[0] if type(target) is list and len(target) == 1 else target
    if run.steps and asked.ordinal and not _is_another_player(asked, run, loss):
        return
    run.last_tape = asked.tape.id if asked.tape else None
    step, since = run.steps, run.last_seq
    run.steps, run.last_seq = step + 1, tick()
    if step >= run.snapshots.next_step:
        run.take_sample(step)
    if step >= run.batches.next_step and asked.tape is not None:
        steps = reversed(values.steps.values())
        if held := next((held for held in steps if held.start <= asked.tape.id), None):
            keys = [key for key in held.tensors if key not in held.weights]
            form = EagerForm(asked, keys, held.customs, since)
            run.keep_batch(step, [held.tensors[k] for k in keys], form)
    is_value = type(loss) is ops.EagerTensor and loss.dtype is not dtypes.resource
    if is_value and loss._num_elements() <= LARGEST_LOSS:
        # The copy shares the tensor's buffer, and lets its history go.
        run.log.add_loss(step, loss._copy_to_device(loss.device))
    run.gradients = [getattr(values_of(g), "__dict__", {}).get(KEY) for g in gradients]
    recent.run, recent.constants = run, {}
    if step >= run.next_look:
        alarm.after_step(run, runs.has_company(run))


def _is_another_player(asked: GradientCall, run: TrainingRun, loss: Any) -> bool:
    """A line that asks one tape again may serve a GAN's other half, or only a Hessian's row."""
    is_new = asked.tape is not None and asked.tape.id != run.last_tape
    return is_new and asked.ordinal < MOST_RUNS and getattr(loss, "ndim", None) == 0


def note_update_op(node: EagerNode, inputs: Any) -> None:
    """An eager op on a gradient, as in an update that is written by hand."""
    run, constants = recent.run, recent.constants
    if run is None:
        return
    refs: Any = node.inputs
    if len(constants) < _MOST_CONSTANTS:
        for ref, tensor in zip(refs, inputs):  # noqa: B905
            if tensor._num_elements() <= _LARGEST_CONSTANT and tensor._datatype_enum() < 20:
                constants[ref] = tensor
    if node.type in ASSIGNMENTS:
        variable = split(refs[0])[0]
        owner = next((other for other in runs.by_key.values() if variable in other.own), run)
        owner = run if variable in run.own else owner
        owner.note(Update(None, node.type, [variable], [refs[1]], node.stack, constants=constants))


def _read_first_weights(sources: tuple[Resource | None, ...]) -> None:
    """A call is seen only once it has run, so this is the last look at the weights before it."""
    variables = [source.live() for source in sources if source is not None]
    if variables and all(variable is not None for variable in variables):
        if len(recent.first_weights) >= 4:
            recent.first_weights.clear()
        # In a first trace, a new variable may have no value yet.
        with tf.init_scope(), suppress(tf.errors.OpError):
            weights, ahead = read_all(variables), Snapshots()
            ahead.add(Snapshot(0, weights, sum(map(bytes_of, weights))), settings.max_bytes // 2)
            recent.first_weights[sources] = ahead.kept


def note_call(body: Body, given: Any, outputs: Any, is_alike: bool) -> None:
    """A traced step has run. `is_alike` says that so had the last, on a batch of these shapes."""
    known = recent.bodies.get(id(body)) if recent.cell == recorder.cell else None
    for run, form in _runs_of(body, sys._getframe()) if known is None else known:
        step, batches = run.steps, run.batches
        run.steps, run.last_seq = step + 1, tick()
        if form.loss_port is not None:
            run.log.add_loss(step, outputs[form.loss_port])
        if step >= batches.next_step:
            batch = given if body.takes_values else ()
            if is_alike and batches.spare:
                batches.add_alike(step, batch)
            else:
                run.keep_batch(step, batch, form)
        elif not is_alike:
            batches.spare = 0
        if step + 1 >= run.snapshots.next_step:
            run.take_sample(step + 1)
        if step >= run.next_look:
            alarm.after_step(run, runs.has_company(run))


def _runs_of(body: Body, frame: FrameType) -> list[tuple[TrainingRun, TracedForm]]:
    recent.refresh()
    function, found = body.function(), {}
    if function is None or not values.is_capped:
        return []
    stack = stacks.capture(frame)[0]
    for asked in requests_in(function.graph):
        sources = variables_of(asked)
        if not any(sources) or (replica_of(asked) and sources in found):
            continue
        updates = updates_in(asked.graph).updates.get(asked.seq, ())
        optimizer = next((update.optimizer for update in updates), None)
        key = (sources, optimizer and optimizer.identity)
        run = runs.find(key)
        if run is None:
            run = runs.begin(key, TrainingRun("traced", sources, stack))
            for snapshot in recent.first_weights.get(sources, ()):
                run.snapshots.add(snapshot, runs.share * 2 // 3)
            if not body.takes_values:
                fit_datasets.note_data(run, asked, frame)
        recent.first_weights.pop(sources, None)
        run.request, run.optimizer = weakref.ref(asked), optimizer
        run.hold(function)
        port, run.log.is_running_mean = _loss_port(function.graph, asked)
        found[sources] = run, TracedForm(body, run.request, port)
    # A run that has given way must not live on in here.
    current = set(runs.by_key.values())
    recent.bodies = {k: v for k, v in recent.bodies.items() if v and current >= {r for r, _ in v}}
    known = recent.bodies[id(body)] = list(found.values())
    return known


def _loss_port(graph: Any, asked: GradientCall) -> tuple[int | None, bool]:
    """Which result is the loss, and whether it is only its running mean, as in Keras's logs."""
    results = tf.nest.flatten(graph.structured_outputs, expand_composites=True)
    results = [result for result in results if result is not None]
    logs = graph.structured_outputs
    logged = logs.get("loss") if isinstance(logs, dict) else None
    for port, (result, tensor) in enumerate(zip(results, graph.outputs, strict=False)):
        while tensor.op.type == "Identity" and tensor is not asked.targets[0]:
            tensor = tensor.op.inputs[0]
        if tensor is asked.targets[0] and (tensor.shape.num_elements() or 1) <= LARGEST_LOSS:
            return port, False
        if result is logged and tensor.shape.rank == 0:
            return port, True
    return None, False


@guarded
def end_cell() -> None:
    for run in list(runs.by_key.values()):
        if run.cell == recorder.cell:
            run.mark_end()
            alarm.after_step(run, runs.has_company(run), may_wait=True)


@contextmanager
def set_aside() -> Iterator[None]:
    """Keep the runs of this block apart from the user's own."""
    before = [(state, dict(vars(state))) for state in (runs, recent)]
    for state, _ in before:
        vars(state).update(vars(type(state)()))
    try:
        yield
    finally:
        pass_tracking.current.end()
        for state, attributes in before:
            vars(state).update(attributes)


def forget() -> None:
    runs.clear()
    pass_tracking.current.end()
    recent.cell = -1
    recent.refresh()


def last_runs(asked: GradientCall | None = None) -> list[TrainingRun]:
    """The last run and those that took turns with it; none, unless `asked` is one of its steps."""
    together = runs.last()
    if asked is None or not together:
        return together
    run = together[0]
    if run.style == "session":
        is_own = run.request is not None and run.request() is asked
    else:
        is_own = variables_of(asked) == run.sources
    return together if is_own else []
