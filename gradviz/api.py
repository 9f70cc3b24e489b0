"""Read, measure, then diagnose. TensorFlow is imported on first use."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gradviz import postmortem
from gradviz.capture import switch
from gradviz.collector import collector_paused
from gradviz.diagnose import Case, diagnose, findings_of, replicas
from gradviz.diagnosis import OtherLoss, Status
from gradviz.errors import CheckError
from gradviz.graph import Graph
from gradviz.measured import Measured
from gradviz.render.verdict import summary
from gradviz.report import Report

if TYPE_CHECKING:
    from gradviz.capture.measure.watch import Watch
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
    target: Any,
    wrt: Any,
    numeric: bool,
    data: Any,
    name: str | None,
    namespace: dict[str, Any],
    *,
    quiet: bool = False,
    remark: str = "",
) -> Report:
    """`quiet` shows no progress; `remark` leads the report's caveats."""
    switch.require_tensorflow()
    from gradviz.capture import measure
    from gradviz.capture.read.questions import readings

    with collector_paused():
        if target is None and wrt is None and (failed := postmortem.of_last_error(namespace)):
            return failed
        with measure.kept_apart() if callable(target) else nullcontext():
            found = readings(target, wrt, data, name, namespace)
            cases = [
                Case(_named(reading.graph, name if target is None else None)) for reading in found
            ]
            for reading, case in zip(found, cases, strict=True):
                options = measure.Options(numeric, data, not quiet)
                try:
                    case.measured = measure.measure(reading, case.flowing, namespace, options)
                except Exception as error:  # what the graph alone shows still stands
                    fault = f"Looking at values failed, by a fault of gradviz: {error!r}."
                    case.measured = Measured(caveats=(fault,), numeric=numeric)
        return _report(found, cases, remark)


@contextmanager
def until_nan() -> Iterator[Watch]:
    """Look at every training step that runs in this block, and stop it at the first bad one."""
    from gradviz.capture.measure import watch

    with watch.until_nan() as watching:
        yield watching


def forget_values() -> None:
    if switch.has_hooks():
        from gradviz.capture.record.values import values

        values.clear()


def _report(found: list[Reading], cases: list[Case], remark: str) -> Report:
    """Lead with the first broken loss, or else the last, and list the others."""
    diagnoses = [diagnose(case, findings_of(case)) for case in cases]
    kept = replicas.merged([case.graph for case in cases], diagnoses)
    found, cases = [found[i] for i in kept], [cases[i] for i in kept]
    diagnoses = list(kept.values())
    lead = next((i for i, diagnosis in enumerate(diagnoses) if not diagnosis.ok), len(cases) - 1)
    others = (OtherLoss(d.target, d.ok, summary(d)) for i, d in enumerate(diagnoses) if i != lead)
    diagnosis = replace(diagnoses[lead], others=tuple(others))
    if remark:
        diagnosis = replace(diagnosis, caveats=(remark, *diagnosis.caveats))
    return Report(diagnosis, _status_lookup(cases[lead], found[lead].lookup))


def _named(graph: Graph, name: str | None) -> Graph:
    return replace(graph, request=replace(graph.request, name=name)) if name else graph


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
