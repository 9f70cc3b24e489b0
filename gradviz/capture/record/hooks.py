"""The one table of everything that gradviz wraps in TensorFlow."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, NamedTuple

from tensorflow.python.eager import context, execute
from tensorflow.python.framework import ops

from gradviz.capture.record import (
    crossings,
    custom,
    lifetimes,
    optimizers,
    replicas,
    requests,
    sessions,
    tapes,
)
from gradviz.capture.record.nodes import Node
from gradviz.capture.record.ops import on_op
from gradviz.capture.record.state import guarded, recorder, thread


class Hook(NamedTuple):
    module: str  # below tensorflow.python
    name: str
    around: Callable[..., Any]  # takes the original function, then its arguments
    feature: str  # what is lost without it


HOOKS = (
    Hook("eager.tape", "push_new_tape", tapes.new_tape, "following tapes"),
    Hook("eager.tape", "push_tape", tapes.resume_tape, "following tapes"),
    Hook("eager.tape", "pop_tape", tapes.pause_tape, "following tapes"),
    Hook("eager.tape", "watch", tapes.watch, "following tapes"),
    Hook("eager.tape", "watch_variable", tapes.watch, "following tapes"),
    Hook(
        "eager.imperative_grad", "imperative_grad", requests.tape_gradient, "seeing tape.gradient"
    ),
    Hook("eager.backprop", "GradientTape.jacobian", requests.jacobian, "seeing Jacobians"),
    Hook("eager.backprop", "GradientTape.batch_jacobian", requests.jacobian, "seeing Jacobians"),
    Hook("ops.gradients_util", "_GradientsHelper", requests.graph_gradients, "seeing tf.gradients"),
    Hook("eager.record", "record_operation", custom.record_operation, "eager custom gradients"),
    Hook("framework.ops", "_EagerTensorBase._numpy", crossings.to_numpy, "seeing .numpy()"),
    Hook("framework.constant_op", "convert_to_eager_tensor", crossings.to_tensor, "NumPy trips"),
    Hook("ops.script_ops", "py_func_common", crossings.numpy_function, "eager numpy_function"),
    Hook("client.session", "BaseSession._run", sessions.run, "values in TF1 graphs"),
    Hook("client.session", "BaseSession.close", sessions.close, "values in TF1 graphs"),
    *(Hook(*row) for row in (*lifetimes.HOOKS, *replicas.HOOKS)),
)

_installed: list[tuple[Any, str, Any, Any]] = []


def install() -> None:
    if not recorder.on and context.context()._initialized:
        Node.first_tensor_id = ops.uid()
    recorder.on, recorder.fault = True, None
    if not _installed:
        missing = {hook.feature for hook in HOOKS if _locate(hook) is None}
        for hook in HOOKS:
            if hook.feature not in missing:
                _wrap(hook)
        if missing:
            warnings.warn(
                f"gradviz does not know this TensorFlow fully. Off: {', '.join(sorted(missing))}. "
                "The rest works.",
                stacklevel=2,
            )
    tapes.listen()


def uninstall() -> None:
    recorder.on = False
    thread.tapes = ()
    optimizers.uninstall()
    while _installed:
        owner, name, original, wrapper = _installed.pop()
        if getattr(owner, name) is wrapper:  # else another tool has wrapped ours, which now idles
            setattr(owner, name, original)
    callbacks = context.context().op_callbacks
    if on_op in callbacks:
        callbacks.remove(on_op)
        if not callbacks:
            execute.execute = execute.quick_execute


@guarded
def begin_cell() -> None:
    recorder.cell += 1
    # Ctrl-C can land between a flag's change and the `finally` that would undo it.
    thread.paused, thread.requests = False, 0
    tapes.listen()


def _locate(hook: Hook) -> tuple[Any, str] | None:
    *classes, name = hook.name.split(".")
    try:
        owner = importlib.import_module(f"tensorflow.python.{hook.module}")
        for part in classes:
            owner = getattr(owner, part)
    except (ImportError, AttributeError):
        return None
    return (owner, name) if hasattr(owner, name) else None


def _wrap(hook: Hook) -> None:
    located = _locate(hook)
    assert located is not None
    owner, name = located
    original, around = getattr(owner, name), hook.around

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True  # IPython and pytest leave this frame out
        if recorder.on:
            return around(original, *args, **kwargs)
        return original(*args, **kwargs)

    update_wrapper(wrapper, original)
    wrapper.__dict__["autograph_info__"] = None  # AutoGraph must call it, not convert it
    setattr(owner, name, wrapper)
    _installed.append((owner, name, original, wrapper))
