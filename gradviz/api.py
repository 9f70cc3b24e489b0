"""Read, then diagnose. TensorFlow is imported on first use."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gradviz import postmortem
from gradviz.capture import switch
from gradviz.diagnose import Case, diagnose, findings_of
from gradviz.diagnosis import OtherLoss, Status
from gradviz.errors import CheckError
from gradviz.render.verdict import summary
from gradviz.report import Report

if TYPE_CHECKING:
    from gradviz.capture.read.assemble import Reading
    from gradviz.capture.read.builder import Lookup


def check(
    target: Any = None, wrt: Any = None, *, numeric: bool = False, data: Any = None
) -> Report:
    """Find out why `target`, or else the last loss, gives no gradient to `wrt`.

    Args:
        target: A tensor or op, its name in a graph, a list of these, a function of no arguments
            that returns the loss, or a compiled Keras model. None takes the last gradient request.
        wrt: Variables or tensors, any nest of them, or a model. None takes those that TensorFlow
            was last asked about for this loss, or else the trainable variables behind it.
        numeric: Also look at values, and compare with finite differences.
        data: One batch, for a Keras model whose shapes are not known.

    Raises:
        CheckError: If there is nothing to check. The message says what would work.
    """
    return run_check(target, wrt, numeric, data, None, _names_of_caller(1))


@contextmanager
def record() -> Iterator[None]:
    """Record eager ops and gradient requests, as `%load_ext gradviz` does in a notebook."""
    names = _names_of_caller(2)
    switch.start()
    switch.begin_cell()
    try:
        yield
    finally:
        end_cell(names)
        switch.stop()


def end_cell(namespace: dict[str, Any]) -> None:
    """Let go of traced steps, keeping plain data of those that went wrong."""
    if switch.has_hooks():
        from gradviz.capture.record.steps import last_step

        if last_step.unsettled():
            from gradviz.capture.read.questions import settle

            settle(namespace)


def run_check(
    target: Any, wrt: Any, numeric: bool, data: Any, name: str | None, namespace: dict[str, Any]
) -> Report:
    switch.require_tensorflow()
    from gradviz.capture.read.questions import readings

    with _collector_paused():
        if target is None and wrt is None and (failed := postmortem.of_last_error(namespace)):
            return failed
        return _report(readings(target, wrt, data, name, namespace))


def _report(found: list[Reading]) -> Report:
    """Lead with the first broken loss, or else the last, and list the others."""
    cases = [Case(reading.graph) for reading in found]
    diagnoses = [diagnose(case, findings_of(case)) for case in cases]
    lead = next((i for i, diagnosis in enumerate(diagnoses) if not diagnosis.ok), len(cases) - 1)
    others = (OtherLoss(d.target, d.ok, summary(d)) for i, d in enumerate(diagnoses) if i != lead)
    diagnosis = replace(diagnoses[lead], others=tuple(others))
    return Report(diagnosis, _status_lookup(cases[lead], found[lead].lookup))


def _status_lookup(case: Case, lookup: Lookup) -> Callable[[Any], Status]:
    def status_of(source: Any) -> Status:
        tensors = lookup.tensors_of([source])
        if len(tensors) != 1:
            raise CheckError(f"status takes one variable or tensor, not a {type(source).__name__}")
        return case.status(tensors[0])

    return status_of


def _names_of_caller(depth: int) -> dict[str, Any]:
    frame = sys._getframe(depth + 1)
    return frame.f_globals if depth > 1 else {**frame.f_globals, **frame.f_locals}


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Making many small objects sets off collections that each walk all of TensorFlow's."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
