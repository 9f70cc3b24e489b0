"""Looks at a run's data, its validation and what its model sees. Each test costs a few passes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gradviz.analysis.runs import validation
from gradviz.analysis.runs.measures import Measures
from gradviz.capture.copies.evidence import (
    evaluations,
    leaks,
    left_out,
    missing_values,
    mixing,
    modes,
    stream,
    user_metrics,
)
from gradviz.capture.copies.evidence.model_tester import ModelTester
from gradviz.capture.execute.replay import session_weights
from gradviz.capture.record.ops import session_hooks
from gradviz.capture.record.runs.optimizer_calls import identity_of
from gradviz.capture.record.runs.sampling import read
from gradviz.capture.record.runs.training_runs import TrainingRun
from gradviz.model.evidence import Evidence
from gradviz.model.run import RunHistory


def gather(
    tester: ModelTester, history: RunHistory, run: TrainingRun, is_of_the_end: bool
) -> Evidence:
    """`is_of_the_end` says that the tester has the weights with which the run ended."""
    missing = missing_values.find(tester, bool(np.isnan(history.samples[-1].norms).any()))
    single_row = stream.of_a_single_row(tester, history)
    found = Evidence(stream=single_row, fractions=stream.fractions(tester), missing=missing)
    found = left_out.added_to(found, tester)
    heads = tester.model.heads
    if not (heads and tester.inputs and tester.has_rows(heads[0].targets)):
        return found
    layers = modes.LayerModes(
        tester, _reader(run) if is_of_the_end and not history.is_overwritten else None
    )
    passes = [one for one in run.passes.by_line.values() if is_of_the_end and layers.is_complete]
    kept, level = stream.kept(tester), validation.tolerated_error(Measures(history))
    return replace(
        found,
        stream=single_row or stream.describe(tester, history, kept),
        evaluations=tuple(evaluations.of_passes(tester, layers.inference, passes, kept, level)),
        modes=layers.describe(),
        mixing=mixing.find(tester, layers.fixed),
        leak=leaks.find(tester, layers.fixed, history),
        metrics=tuple(user_metrics.metrics(tester, history)),
        has_index_labels=stream.has_index_labels(tester),
        decoding=user_metrics.decoding(tester, history),
    )


def _reader(run: TrainingRun) -> modes.Reader | None:
    if run.style != "session":
        return read
    # A graph has an inference mode only if it is fed a flag that turns it on.
    fed = (value for batch in run.batches.kept[:1] for value in batch.values)
    asked = run.request and run.request()
    known = asked and session_hooks.runs_of(asked.graph)
    if not known or not any(getattr(value, "dtype", None) == np.bool_ for value in fed):
        return None
    values = session_weights(known)
    return lambda one: values.get(one if isinstance(one, str) else identity_of(one))
