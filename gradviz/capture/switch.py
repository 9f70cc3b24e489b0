"""Turns recording on and off, before or after TensorFlow is imported."""

from __future__ import annotations

import importlib.util
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from gradviz.errors import CheckError, NothingRecorded

OTHER_BACKEND = (
    "Keras is running on its {} back end, and gradviz sees only TensorFlow. To use it, set "
    "KERAS_BACKEND=tensorflow before importing Keras, in a new kernel."
)

holds_steps = False  # whether a healthy traced step is kept, with its model, until the next
_users = 0  # the extension, and each open `record()`


def start() -> None:
    global _users
    if _users == 0 and "tensorflow" in sys.modules:
        _note_errors(is_late=True)
    _users += 1
    resume()


def resume() -> None:
    """Hook in now, or else as soon as TensorFlow is imported."""
    if "tensorflow" in sys.modules:
        _install()
    elif _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def stop() -> None:
    global _users
    _users -= 1
    if _users == 0:
        if sys.exc_info()[1] is not None and has_hooks():
            _note_errors(keep_frames=False)  # nothing else is going to hold this one
        if _finder in sys.meta_path:
            sys.meta_path.remove(_finder)
        if hooks := _hooks():
            hooks.uninstall()


def is_on() -> bool:
    return _users > 0


def has_hooks() -> bool:
    return _hooks() is not None


def require_tensorflow() -> None:
    if "tensorflow" in sys.modules:
        return
    backend = getattr(sys.modules.get("keras"), "backend", None)
    if backend is not None and backend.backend() != "tensorflow":
        raise CheckError(OTHER_BACKEND.format(backend.backend()))
    raise NothingRecorded(
        "nothing has been recorded yet, as TensorFlow has not been imported. Run the cell that "
        "computes the gradient (tape.gradient, minimize or fit) first."
    )


def begin_cell() -> None:
    if hooks := _hooks():
        _note_errors()
        hooks.begin_cell()


def _note_errors(is_late: bool = False, keep_frames: bool = True) -> None:
    # A fault here must not break a cell that has nothing to do with it.
    with suppress(Exception):
        from gradviz.capture.failure import latest

        latest.look(is_late)
        if not keep_frames:
            latest.settle()


def _hooks() -> Any:
    return sys.modules.get("gradviz.capture.record.hooks")


def _install() -> None:
    try:
        from gradviz.capture.record import hooks

        hooks.install()
    except Exception as error:
        warnings.warn(
            f"gradviz cannot record with this TensorFlow ({error}), so it sees no eager code.",
            stacklevel=2,
        )


class _InstallAfter(Loader):
    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if is_on():
            _install()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


class _TensorFlowFinder(MetaPathFinder):
    _searching = False

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname != "tensorflow" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(fullname)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _InstallAfter(spec.loader)
        return spec


_finder = _TensorFlowFinder()
