"""Tells whether an error or a warning was caused by a missing gradient."""

from __future__ import annotations

import re
import sys
from functools import wraps
from typing import Any

from gradviz.capture.record.state import recorder
from gradviz.capture.record.steps import last_step

_NONE_USED = re.compile(r"No gradients provided|NoneType|None values not supported|\(None\)")
# Where Keras 3 and Keras 2 warn that "Gradients do not exist".
_KERAS_FILTERS = (
    ("keras.src.optimizers.base_optimizer", "BaseOptimizer", "_filter_empty_gradients"),
    ("keras.src.optimizers.utils", None, "filter_empty_gradients"),
    ("tf_keras.src.optimizers.utils", None, "filter_empty_gradients"),
)

_wrapped: dict[tuple[Any, str], Any] = {}
_keras_warned = False


def is_missing_gradient(error: BaseException | None) -> bool:
    """Whether the last step's gradients explain this error."""
    runs = last_step.runs if error is not None else []
    if any(run.raised and run.cell == recorder.cell for run in runs):
        return True
    return any(run.broken for run in runs) and _NONE_USED.search(str(error)) is not None


def take_keras_warning() -> bool:
    global _keras_warned
    warned, _keras_warned = _keras_warned, False
    return warned


def listen_to_keras() -> None:
    """Called when a gradient is missing, by which time Keras has been imported if it ever is."""
    for module_name, class_name, name in _KERAS_FILTERS:
        module = sys.modules.get(module_name)
        owner = getattr(module, class_name, None) if class_name else module
        if hasattr(owner, name) and (owner, name) not in _wrapped:
            original = _wrapped[owner, name] = getattr(owner, name)
            setattr(owner, name, _noting(original))


def stop_listening() -> None:
    while _wrapped:
        (owner, name), original = _wrapped.popitem()
        setattr(owner, name, original)


def _noting(original: Any) -> Any:
    @wraps(original)
    def filter_empty_gradients(*args: Any, **kwargs: Any) -> Any:
        global _keras_warned
        _keras_warned = any(run.broken for run in last_step.runs)
        return original(*args, **kwargs)

    filter_empty_gradients.__dict__["autograph_info__"] = None
    return filter_empty_gradients
