"""Read, measure, then diagnose. TensorFlow is imported on first use."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gradviz.capture import switch, unknown
from gradviz.collector import collector_paused
from gradviz.diagnose import Case, diagnose, replicas
from gradviz.diagnose.failure import diagnose_crash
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
    return run_check(_names_of_caller(1), target, wrt, numeric=numeric, data=data)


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
            with suppress(ImportError):  # a check will say so
                from gradviz.capture.read.questions import settle

                settle(namespace)


def run_check(
    namespace: dict[str, Any],
    target: Any = None,
    wrt: Any = None,
    *,
    numeric: bool = False,
    data: Any = None,
    name: str | None = None,
    quiet: bool = False,
    remark: str = "",
) -> Report:
    """`name` is the target's; `quiet` shows no progress; `remark` leads the caveats."""
    switch.require_tensorflow()
    remarks = [remark] if remark else []
    with collector_paused(), unknown.required("make this check"):
        from gradviz.capture.read.questions import readings
        from gradviz.capture.record.values import values

        if target is None and wrt is None:
            with unknown.optional("explaining errors", remarks.append):
                if failed := _of_last_error():
                    return failed
        with values.set_aside() if callable(target) else nullcontext():
            found = readings(target, wrt, data, name, namespace)
            cases = [Case(_named(one.graph, name if target is None else None)) for one in found]
            for reading, case in zip(found, cases, strict=True):
                case.measured = _measured(reading, case, namespace, numeric, data, quiet)
        return _report(found, cases, remarks)


@contextmanager
def until_nan() -> Iterator[Watch]:
    """Look at every training step that runs in this block, and stop it at the first bad one."""
    with ExitStack() as stack:
        with unknown.required("watch a run"):
            from gradviz.capture.measure import watch

            watching = stack.enter_context(watch.until_nan())
        yield watching


def forget_values() -> None:
    if switch.has_hooks():
        from gradviz.capture.record.values import values

        values.clear()


def _of_last_error() -> Report | None:
    """None if there is none, or a gradient has been asked for since."""
    from gradviz.capture.failure import latest

    graph = latest.graph()
    # The loss was never computed, so asking for any gradient of it would raise.
    return None if graph is None else Report(diagnose_crash(graph), lambda _: Status.ERROR)


def _measured(
    reading: Reading, case: Case, namespace: dict[str, Any], numeric: bool, data: Any, quiet: bool
) -> Measured:
    if not case.flowing:
        return Measured(numeric=numeric)
    try:
        from gradviz.capture.measure import measure

        return measure(reading, case.flowing, namespace, numeric, data, show_progress=not quiet)
    except Exception as error:  # what the graph alone shows still stands
        caveat = f"Looking at values failed, by a fault of gradviz: {error!r}."
        if unknown.lacks_a_name(error):
            caveat = unknown.off("looking at values")
        return Measured(caveats=(caveat,), numeric=numeric)


def _report(found: list[Reading], cases: list[Case], remarks: list[str]) -> Report:
    """Lead with the first broken loss, or else the last, and list the others."""
    diagnoses = [diagnose(case) for case in cases]
    kept = replicas.merged([case.graph for case in cases], diagnoses)
    found, cases = [found[i] for i in kept], [cases[i] for i in kept]
    diagnoses = list(kept.values())
    lead = next((i for i, diagnosis in enumerate(diagnoses) if not diagnosis.ok), len(cases) - 1)
    others = (OtherLoss(d.target, d.ok, summary(d)) for i, d in enumerate(diagnoses) if i != lead)
    caveats = (*remarks, *diagnoses[lead].caveats)
    diagnosis = replace(diagnoses[lead], others=tuple(others), caveats=caveats)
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
