"""Fits a Keras model for a few hundred steps, and afterwards leaves it as it was."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np
import tensorflow as tf

from gradviz.capture.compat.aliases import KerasModel, Nest
from gradviz.capture.read import dataset_copies
from gradviz.capture.read.keras import batches, isolation
from gradviz.capture.record.runs import step_counting
from gradviz.capture.record.runs.alarm import alarm
from gradviz.capture.record.runs.keras_logs import runs_of_model
from gradviz.capture.record.state import paused
from gradviz.capture.record.steps.gradient_requests import last_step
from gradviz.capture.record.steps.step_values import values
from gradviz.model.errors import CheckError
from gradviz.model.run_so_far import PracticeRun

# With Keras's default learning rate, a small sound model needs several hundred steps to learn.
_FULL_STEPS, _FEWEST_STEPS = 1_000, 100
_PARAMETER_STEPS = 2e8  # A model of over 200,000 parameters takes fewer steps.
_EPOCHS = 10
_BATCH_SIZE = 32  # as in `fit`
_HELD_OUT, _FEWEST_TO_SPLIT = 0.2, 200


def has_a_run(model: KerasModel) -> bool:
    return not set(runs_of_model(model)).isdisjoint(step_counting.last_runs())


@contextmanager
def practice_run(model: KerasModel, data: Nest) -> Iterator[PracticeRun]:
    """Within the block, this is the last run, and the model is as it left it."""
    with (
        isolation.state_kept(model, data),
        isolation.variables_kept(),
        last_step.set_aside(),
        values.set_aside(is_capped=True),
        step_counting.set_aside(),
        alarm.silenced(),
    ):
        size = sum(math.prod(weight.shape) for weight in model.weights)
        steps = int(np.clip(_PARAMETER_STEPS / max(size, 1), _FEWEST_STEPS, _FULL_STEPS))
        try:
            with paused():
                arguments = _arguments_of_fit(data, steps)
            length = {"epochs": _EPOCHS, "steps_per_epoch": steps // _EPOCHS}
            model.fit(**arguments, **length, shuffle=False, verbose=0)
        except Exception as error:  # The user's own loader and layers have run.
            cause = batches.in_one_line(error)
            raise CheckError(f"the model cannot be fitted to this data ({cause}).") from error
        taken = steps // _EPOCHS * _EPOCHS
        yield PracticeRun(taken, steps == _FULL_STEPS, uses_up_data=isinstance(data, Iterator))


def _arguments_of_fit(data: Nest, steps: int) -> dict[str, object]:
    """The batches are endless, since an epoch here is a number of steps."""
    if isinstance(data, tf.data.Dataset):
        return {"x": dataset_copies.copy_or_original(data).repeat()}
    if hasattr(type(data), "on_epoch_end"):  # a PyDataset, or Keras 2's Sequence
        order = np.random.default_rng(0).permutation(len(data))
        return _cycled([data[int(index)] for index in order[:steps]])
    if isinstance(data, Iterator):
        return _cycled(list(islice(data, steps)))
    rows = tf.data.Dataset.from_tensor_slices(batches.as_batch(data))
    count = len(rows)
    held = int(count * _HELD_OUT) if count >= _FEWEST_TO_SPLIT else 0
    rows = rows.shuffle(count, seed=0, reshuffle_each_iteration=False).cache()
    for _ in rows.batch(count):  # One whole pass fills the cache, which both parts then share.
        pass
    trained = rows.skip(held).shuffle(count, seed=0).repeat().batch(_BATCH_SIZE)
    return {"x": trained, "validation_data": rows.take(held).batch(_BATCH_SIZE) if held else None}


def _cycled(taken: list[Nest]) -> dict[str, object]:
    def endless() -> Iterator[Nest]:
        while taken:
            yield from taken

    return {"x": endless()}
