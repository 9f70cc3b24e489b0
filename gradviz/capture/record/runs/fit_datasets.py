"""The data of a `fit` that takes its batches inside the traced step, as Keras 2 does."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from functools import partial
from itertools import count
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import ops

from gradviz.capture.compat import pandas_tables
from gradviz.capture.record import stacks
from gradviz.capture.record.runs import fed_batches
from gradviz.capture.record.runs.sampling import bytes_of
from gradviz.capture.record.runs.training_runs import TrainingRun, runs
from gradviz.capture.record.runs.weight_updates import updates_in
from gradviz.capture.record.state import paused
from gradviz.capture.record.steps.notes import GradientCall
from gradviz.source.origins import is_keras

MOST_BATCHES = 128


class Rows(NamedTuple):
    parts: list[Any]  # the same rows of each array
    batch_size: int


def note_data(run: TrainingRun, asked: GradientCall, frame: FrameType) -> None:
    fits = (f for f in stacks.callers(frame) if f.f_code.co_name == "fit")
    given = next((f.f_locals for f in fits if is_keras(f.f_code.co_filename)), {})
    x, run.class_weight = given.get("x"), given.get("class_weight")
    run.labels_at = len(tf.nest.flatten(x)) if given.get("y") is not None else 1
    fed_batches.listen(frame, partial(_keep, weakref.ref(run), count()))
    # A dataset may hold much, so it lives no longer than the model's own graph.
    updates_in(asked.graph).dataset = x if isinstance(x, tf.data.Dataset) else None
    parts = [
        p for p in tf.nest.flatten((x, given.get("y"), given.get("sample_weight"))) if p is not None
    ]
    parts = [np.asarray(part) if pandas_tables.is_table(part) else part for part in parts]
    if not parts or not all(type(p) in (np.ndarray, ops.EagerTensor) and p.ndim for p in parts):
        return
    length, steps = len(parts[0]), given.get("steps_per_epoch")
    size = given.get("batch_size") or (-(-length // steps) if steps and steps > 0 else 32)
    row_bytes = sum(8 * int(np.prod(part.shape[1:])) for part in parts)
    most = min(length, MOST_BATCHES * size, runs.share // 3 // max(row_bytes, 1))
    if most < min(size, length):
        run.batches.overflowed = True
        return
    chosen = np.random.default_rng(0).choice(length, most, replace=False)
    if given.get("shuffle") is False:  # Their order is then that of the batches.
        chosen.sort()
    with paused():
        rows = [p[chosen] if type(p) is np.ndarray else tf.gather(p, chosen) for p in parts]
    run.rows = Rows(rows, min(size, length))


def _keep(held: weakref.ref[TrainingRun], numbers: Iterator[int], parts: list[Any]) -> None:
    if (run := held()) is not None and (number := next(numbers)) >= run.fed.next_step:
        room = runs.share // 3
        if sum(map(bytes_of, parts)) <= room:
            run.fed.add(number, [fed_batches.own_copy(part, room) for part in parts], None, room)
