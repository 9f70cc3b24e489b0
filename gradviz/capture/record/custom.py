"""Hooks for gradients that are the user's own code: `custom_gradient` and `py_function`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from tensorflow.python.eager import context

from gradviz.capture.record import stacks
from gradviz.capture.record.history import history
from gradviz.capture.record.nodes import Node, attach, layout_of, ref_of, split
from gradviz.capture.record.state import guarded, thread
from gradviz.capture.record.values import values

CUSTOM = "CustomGradient"

# For each py_function's token, which inputs got None the last time that its gradient ran.
py_function_missing: dict[str, tuple[bool, ...]] = {}


@dataclass(eq=False)
class Custom:
    """Note on a custom gradient. Its inputs are the function's results, then its arguments."""

    name: str
    results: int
    backward: CodeType | None
    missing: tuple[bool, ...] | None = None  # for each argument, once the gradient has run


def record_operation(
    original: Callable[..., Any],
    op_type: str,
    output_tensors: Any,
    input_tensors: Any,
    backward_function: Callable[..., Any],
    forward_function: Any = None,
) -> Any:
    caller = sys._getframe(2)
    if not thread.paused and caller.f_code.co_name in ("_eager_mode_decorator", "_copy"):
        note = _record(op_type, output_tensors, input_tensors, backward_function, caller)
        if note is not None:
            backward_function = _observed(backward_function, note)
    return original(op_type, output_tensors, input_tensors, backward_function, forward_function)


@guarded
def _record(
    name: str, outputs: Any, inputs: Any, gradient: Any, caller: FrameType
) -> Custom | None:
    if not outputs:
        return None
    note = None
    if name != "_copy":
        backward = getattr(caller.f_locals.get("grad_fn"), "__code__", None)
        note = Custom(name, len(outputs), backward)
    refs = tuple(map(ref_of, (*outputs, *inputs) if note else inputs))
    flags = 0
    for ref in refs:
        flags |= split(ref)[0].flags
    stack, scope = stacks.capture(caller)[0], context.context().scope_name
    op_type = CUSTOM if note else "Identity"
    node = Node(op_type, refs, layout_of(outputs), stack, (), scope, thread.tapes, flags, note)
    history.add(node)
    attach(node, outputs)
    if note:
        code = {name: caller.f_locals.get(name) for name in ("f", "args", "kwargs")}
        values.of_custom(node, (*outputs, *inputs), outputs, {**code, "backward": gradient})
    else:
        values.of_op(node, inputs, outputs, False)
    return note


def _observed(backward: Callable[..., Any], note: Custom) -> Callable[..., Any]:
    def observed_backward(*upstream: Any) -> Any:
        gradients = backward(*upstream)
        note.missing = tuple(gradient is None for gradient in gradients)
        return gradients

    return observed_backward


@guarded
def note_py_function_gradient(results: Any) -> None:
    frame = sys._getframe()
    for _ in range(8):
        if frame.f_code.co_name == "eagerly_executed_grad":
            token = frame.f_locals["token"]
            if len(py_function_missing) > 1_000:
                py_function_missing.clear()
            key = token.decode() if isinstance(token, bytes) else token
            py_function_missing[key] = tuple(result is None for result in results)
            return
        frame = frame.f_back or frame
