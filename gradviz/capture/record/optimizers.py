"""Hooks on Keras's optimizers. They go in at the first gradient request, not before Keras does."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from gradviz.capture.record.state import recorder, thread, unheard
from gradviz.capture.record.steps import last_step

_wrapped: dict[tuple[Any, str], Any] = {}
_modules_seen = 0
_has_warned = False


def _apply(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """An update is most of an eager step's ops, and no way to the loss unless a tape sees it."""
    __tracebackhide__ = True
    if thread.tapes:
        return original(*args, **kwargs)
    with unheard():
        return original(*args, **kwargs)


def _filter_missing(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Here Keras warns that "Gradients do not exist"."""
    __tracebackhide__ = True
    global _has_warned
    _has_warned = any(run.broken for run in last_step.runs)
    return original(*args, **kwargs)


_HOOKS = (
    ("keras.src.optimizers.base_optimizer", "BaseOptimizer.apply", _apply),
    (
        "keras.src.optimizers.base_optimizer",
        "BaseOptimizer._filter_empty_gradients",
        _filter_missing,
    ),
    *(
        (f"{keras_2}.src.optimizers.{module}", name, around)
        for keras_2 in ("keras", "tf_keras")
        for module, name, around in (
            ("optimizer", "_BaseOptimizer.apply_gradients", _apply),
            ("utils", "filter_empty_gradients", _filter_missing),
        )
    ),
)


def install() -> None:
    global _modules_seen
    if _modules_seen == len(sys.modules):
        return
    _modules_seen = len(sys.modules)
    for module, path, around in _HOOKS:
        holder, _, name = path.rpartition(".")
        owner = (
            getattr(sys.modules.get(module), holder, None) if holder else sys.modules.get(module)
        )
        if hasattr(owner, name) and (owner, name) not in _wrapped:
            original = _wrapped[owner, name] = getattr(owner, name)
            setattr(owner, name, _wrapper(original, around))


def uninstall() -> None:
    global _modules_seen
    _modules_seen = 0
    while _wrapped:
        (owner, name), original = _wrapped.popitem()
        setattr(owner, name, original)


def take_warning() -> bool:
    """Whether Keras has met a missing gradient since this was last asked."""
    global _has_warned
    warned, _has_warned = _has_warned, False
    return warned


def _wrapper(original: Any, around: Callable[..., Any]) -> Any:
    @wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return around(original, *args, **kwargs) if recorder.on else original(*args, **kwargs)

    wrapper.__dict__["autograph_info__"] = None
    return wrapper
