"""From the arguments of a check to one reading for each loss that it is about."""

from __future__ import annotations

import inspect
from contextlib import suppress
from dataclasses import replace
from typing import Any

import tensorflow as tf

from gradviz.capture import switch, unknown
from gradviz.capture.functions import is_symbolic
from gradviz.capture.read import arguments, code, devices, distributed, keras_step, recover
from gradviz.capture.read.assemble import Question, Reading, assemble
from gradviz.capture.read.owners import Owners, is_keras_model
from gradviz.capture.record.notes import Asked
from gradviz.capture.record.replicas import replica_of
from gradviz.capture.record.requests import ASKED, reference
from gradviz.capture.record.state import paused, recorder
from gradviz.capture.record.steps import last_step
from gradviz.errors import CheckError, NothingRecorded

_RECOVERED = (
    "This step was traced before gradviz was loaded, so its loss and sources were worked out "
    "from its graph and your code."
)


def readings(
    target: Any, wrt: Any, data: Any, name: str | None, namespace: dict[str, Any]
) -> list[Reading]:
    """Oldest first."""
    owners = Owners()
    sources = None if wrt is None else arguments.source_references(wrt, namespace)
    if data is not None and not is_keras_model(target):
        raise CheckError("data is only for a compiled Keras model: %gradcheck model --data (x, y)")
    found: list[Question | Reading]
    if target is None:
        found = _post_mortem(namespace, owners)
    elif is_keras_model(target):
        found = [*_of_model(target, data, name)]
    elif callable(target):
        found = [*_of_function(target, name, namespace)]
    else:
        found = [_of_tensors(one, name, namespace) for one in distributed.per_replica(target)]
    if stopped := arguments.why_not_recording():
        stopped += " So this may not be the last step." if target is None else ""
        found = [
            replace(q, unseen=(*q.unseen, stopped)) if isinstance(q, Question) else q for q in found
        ]
    with paused():
        read = [
            _read(replace(one, sources=sources), namespace, owners)
            if isinstance(one, Question)
            else one
            for one in found
        ]
        parts = distributed.requests_combined_in(read[0]) if target is not None else []
        questions = (Question(asked.targets, name, sources, asked) for asked in parts)
        return [_read(question, namespace, owners) for question in questions] or read


def settle(namespace: dict[str, Any]) -> None:
    """Swap each broken traced request for its plain data, so that its model can be freed."""
    for run in last_step.unsettled():
        asked, run.held = run.held, None
        # A fault here will show if a check is asked for, and must not break the cell now.
        with suppress(Exception), paused():
            assert asked is not None
            reading = _read(_of_request(asked), namespace, Owners())
            run.settled = Reading(reading.graph, reading.lookup)


def _read(question: Question, namespace: dict[str, Any], owners: Owners) -> Reading:
    reading = assemble(question, namespace, owners)
    graph = replace(reading.graph, replica=replica_of(reading.asked))
    unseen = list(graph.unseen)
    with unknown.optional("checking devices", unseen.append):
        graph = replace(graph, misplaced=devices.misplaced(graph, reading.raw))
    return replace(reading, graph=replace(graph, unseen=tuple(unseen)))


def _of_request(asked: Asked, *unseen: str) -> Question:
    return Question(asked.targets, asked=asked, unseen=unseen)


def _of_tensors(target: Any, name: str | None, namespace: dict[str, Any]) -> Question:
    is_train_op = isinstance(target, tf.Operation) and (
        not target.outputs or target.control_inputs  # `minimize` may return the step counter's op
    )
    if is_train_op and (asked := arguments.request_behind(target)):
        return _of_request(asked)
    tensors = arguments.target_tensors(target, namespace)
    targets = tuple(map(reference, tensors))
    arguments.require_history(targets, recorder.on)
    if is_symbolic(tensors[0]):
        asked = arguments.last_request_in_graph(tensors)
    else:
        asked = tensors[0].__dict__.get(ASKED)
        asked = asked if asked and len(asked.targets) == len(targets) else None
    return Question(targets, name, asked=asked)


def _of_function(function: Any, name: str | None, namespace: dict[str, Any]) -> list[Question]:
    try:
        inspect.signature(function).bind()
    except TypeError:
        raise CheckError(
            f"the target is a {type(function).__name__} that needs arguments. Call it, or wrap "
            f"it: %gradcheck lambda: {name or 'loss_fn'}(x, y)"
        ) from None
    except ValueError:
        pass  # it has no signature to read
    distributed.refuse_to_run_alone("function")
    ran = f"{name or 'The function'} was called once for this check."
    switch.start()
    try:
        with last_step.set_aside():
            try:
                loss = function()
            except Exception:
                if not last_step.runs:
                    raise
                loss = None
            requests = last_step.requests()
    finally:
        switch.stop()
    if loss is None and requests:
        return [_of_request(asked, ran) for asked in requests]
    called = f"{name}()" if name and name.isidentifier() else "loss"
    return [replace(_of_tensors(loss, called, namespace), unseen=(ran,))]


def _of_model(model: Any, data: Any, name: str | None) -> list[Question]:
    distributed.refuse_to_run_alone("train step")
    switch.start()
    try:
        with distributed.as_first_replica(model):
            requests = keras_step.trace_train_step(model, data)
    finally:
        switch.stop()
    if not requests:
        raise CheckError(f"the train step of {model.name} asks for no gradient.")
    traced = f"The train step of {name or model.name} was run for this check; no weight changed."
    return [_of_request(asked, traced) for asked in requests]


def _post_mortem(namespace: dict[str, Any], owners: Owners) -> list[Question | Reading]:
    found: list[Question | Reading] = []
    for run in last_step.runs:
        if asked := run.request():
            arguments.require_history(asked.targets, was_recording=True)
            found.append(_of_request(asked))
        elif run.settled is not None:
            found.append(run.settled)
    if found:
        return found
    if requests := recover.recovered_requests(namespace, owners):
        late = (_RECOVERED,) if requests[0].graph.building_function else ()
        return [_of_request(asked, *late) for asked in requests]
    keras_step.require_tensorflow_backend()
    if stopped := arguments.why_not_recording():
        raise CheckError(f"no gradient request was seen. {stopped}")
    if any(not code.was_recorded(number) for number in recover.cells_with_tapes()):
        raise CheckError(
            "no gradient has been asked for since gradviz was loaded, and eager code leaves no "
            f"graph behind. {arguments.rerun_advice()}"
        )
    raise NothingRecorded(
        "nothing has been recorded yet. Run the cell that computes the gradient (tape.gradient, "
        "minimize or fit) first, or name the loss: %gradcheck loss"
    )
