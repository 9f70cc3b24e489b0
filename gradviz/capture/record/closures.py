"""Holds the user's functions without holding the layers and variables that they close over."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import ops

_PLAIN = (int, float, complex, str, bytes, np.generic, tf.DType, tf.TensorShape)
_DEEPEST = 8
_LARGEST_ARRAY = 1 << 20  # bytes


class Gone(Exception):
    """Something that the function needs has been freed."""


def detach(value: Any, hold: Callable[[Any], Any], depth: int = 0) -> Callable[[], Any]:
    """Takes `value` apart, and returns what rebuilds it. `hold` decides how a tensor is held."""

    def part(inner: Any) -> Callable[[], Any]:
        return detach(inner, hold, depth + 1)

    kind = type(value)
    if value is None or isinstance(value, _PLAIN):
        return _strongly(value)
    if kind is np.ndarray and value.nbytes <= _LARGEST_ARRAY:
        return _strongly(value)
    if isinstance(value, ops.EagerTensor):
        held = hold(value)
        return _strongly(value) if held is value else _weakly(value)
    if depth < _DEEPEST:
        if kind in (list, tuple):
            return _joined(lambda *items: kind(items), [part(item) for item in value])
        if kind is dict:
            return _joined(lambda *items: dict(items), [part(item) for item in value.items()])
        if kind is MethodType:
            return _joined(MethodType, [part(value.__func__), part(value.__self__)])
        if kind is FunctionType:
            cells = [_contents(cell) for cell in value.__closure__ or ()]
            pieces = [part(piece) for piece in (value.__defaults__, value.__kwdefaults__, *cells)]
            return _joined(
                _function, [*map(_strongly, (value.__code__, value.__globals__)), *pieces]
            )
    try:
        return _weakly(value)
    except TypeError:
        return _strongly(value)


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # never assigned
        return None


def _function(code: Any, names: Any, defaults: Any, keywords: Any, *cells: Any) -> FunctionType:
    function = FunctionType(code, names, None, defaults, tuple(map(CellType, cells)))
    function.__kwdefaults__ = keywords
    return function


def _joined(join: Callable[..., Any], parts: list[Callable[[], Any]]) -> Callable[[], Any]:
    return lambda: join(*(part() for part in parts))


def _strongly(value: Any) -> Callable[[], Any]:
    return lambda: value


def _weakly(value: Any) -> Callable[[], Any]:
    reference = weakref.ref(value)

    def get() -> Any:
        if (found := reference()) is None:
            raise Gone
        return found

    return get
