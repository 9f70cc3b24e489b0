"""Makes one batch of tensors out of anything that `fit` takes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from numbers import Number
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from gradviz.capture.compat import pandas_tables
from gradviz.capture.compat.aliases import FitData, Nest
from gradviz.capture.read import dataset_copies
from gradviz.model.errors import CheckError

_MOST_ROWS, _ROWS_OF_FIT = 1_024, 32
_TAKES = "Give what fit takes: (x, y), (x, y, sample_weight), a dataset or a generator."


class FitBatch(NamedTuple):
    data: Nest  # a nest of tensors; or a dataset, where its types and shapes are enough
    caveat: str = ""


def first_batch(data: FitData, needs_values: bool) -> FitBatch:
    if isinstance(data, tf.data.Dataset) and not needs_values:
        return FitBatch(data)
    try:
        batch = as_batch(_first(data))
    except (StopIteration, IndexError):
        raise CheckError(f"the data is an empty {type(data).__name__}. {_TAKES}") from None
    except Exception as error:  # The user's own loader has run, and may raise anything.
        cause = in_one_line(error)
        raise CheckError(
            f"no batch can be made of this {type(data).__name__} ({cause}). {_TAKES}"
        ) from None
    if isinstance(data, Iterator):
        return FitBatch(
            batch, f"One batch was taken from the {type(data).__name__}, and is used up."
        )
    return _shortened(batch)


def in_one_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0][:200]


def as_batch(data: FitData) -> Nest:
    return _as_tensors(_parts(data))


def _first(data: FitData) -> FitData:
    if isinstance(data, tf.data.Dataset):
        return next(iter(dataset_copies.copy_or_original(data)))
    if hasattr(type(data), "on_epoch_end"):  # a PyDataset, or Keras 2's Sequence
        return data[0]
    is_batch = isinstance(data, list | tuple | Mapping | str) or hasattr(data, "shape")
    return next(iter(data)) if isinstance(data, Iterable) and not is_batch else data


def _parts(batch: Nest) -> Nest:
    if isinstance(batch, list) and len(batch) in (2, 3) and not _is_array(batch):
        batch = tuple(batch)
    while type(batch) is tuple and batch[-1] is None:
        batch = batch[:-1]
    return batch


def _is_array(value: object) -> bool:
    """Whether this is a list of numbers, or of such lists."""
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, Number | str) or (first is not None and _is_array(first))


def _as_tensors(value: FitData) -> Nest:
    if value is None:
        return None
    if isinstance(value, Mapping):
        return {key: _as_tensors(part) for key, part in value.items()}
    if isinstance(value, list | tuple) and not _is_array(value):
        parts = list(map(_as_tensors, value))
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    if isinstance(value, tf.SparseTensor | tf.RaggedTensor):
        return value
    if hasattr(value, "toarray"):  # one of SciPy's sparse matrices
        value = value.toarray()
    elif pandas_tables.is_table(value):  # A pandas table may mix numbers and flags.
        is_text = any(isinstance(part, str) for part in np.ravel(value.iloc[0]))
        value = value.to_numpy() if is_text or value.ndim == 1 else value.to_numpy("float32")
    tensor = tf.convert_to_tensor(value if tf.is_tensor(value) else np.asarray(value))
    return tf.cast(tensor, tf.float32) if tensor.dtype == tf.float64 else tensor  # as `fit` does


def _shortened(batch: Nest) -> FitBatch:
    """All of the training set is no batch."""
    parts = [part for part in tf.nest.flatten(batch) if part is not None]
    rows = {
        part.shape[0] if isinstance(part, tf.Tensor) and part.shape.rank else 0 for part in parts
    }
    if len(rows) != 1 or max(rows) <= _MOST_ROWS:
        return FitBatch(batch)
    short = tf.nest.map_structure(lambda part: part if part is None else part[:_ROWS_OF_FIT], batch)
    return FitBatch(
        short, f"Of the {max(rows):,} rows of data, the first {_ROWS_OF_FIT} were used."
    )
