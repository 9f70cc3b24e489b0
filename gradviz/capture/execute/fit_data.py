"""Batches for a `fit` whose traced step takes them from an iterator, unseen by the recorder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.capture.execute import dataset_effects
from gradviz.capture.execute.arrays import Array
from gradviz.capture.read import dataset_copies
from gradviz.capture.record.runs.fit_datasets import MOST_BATCHES
from gradviz.capture.record.runs.sampling import bytes_of
from gradviz.capture.record.runs.training_runs import TrainingRun, runs
from gradviz.capture.record.runs.weight_updates import updates_in


def batches_of(run: TrainingRun, graph: tf.Graph) -> list[list[tf.Tensor]]:
    """Empty if there are none to be had."""
    batches = _of_rows(run.rows) if run.rows else [list(batch.values) for batch in run.fed.kept]
    batches = batches or of_dataset(updates_in(graph).dataset)
    if run.class_weight:
        batches = [_with_class_weights(batch, run.labels_at, run.class_weight) for batch in batches]
    if batches:  # The first is replayed, so it must not be an epoch's short last one.
        usual = Counter(_length(batch) for batch in batches).most_common(1)[0][0]
        batches = [batch for batch in batches if _length(batch) == usual]
    fetch = next((op for op in graph.get_operations() if op.type == "IteratorGetNext"), None)
    captured = {inner.op for _, inner in graph.captures}
    wanted = fetch.outputs if fetch else [t for t in graph.inputs if t.op not in captured]
    if not batches or len(batches[0]) != len(wanted):
        return []
    return [
        [tf.identity(tf.cast(part, like.dtype)) for part, like in zip(batch, wanted, strict=True)]
        for batch in batches
    ]


def _of_rows(rows: Any) -> list[list[Array]]:
    parts, size = [np.asarray(part) for part in rows.parts], rows.batch_size
    starts = range(0, len(parts[0]) - size + 1, size)
    return [[part[start : start + size] for part in parts] for start in starts]


def _with_class_weights(
    batch: list[Array], labels_at: int, by_class: dict[int, float]
) -> list[Array]:
    labels = np.asarray(batch[labels_at]).reshape(_length(batch), -1)
    classes = labels.argmax(1) if labels.shape[1] > 1 else labels[:, 0]
    return [*batch, np.array([by_class.get(int(label), 1.0) for label in classes])]


def of_dataset(dataset: tf.data.Dataset, most: int = MOST_BATCHES) -> list[list[Array]]:
    """The first batches, as far as there is room for them."""
    batches, room = [], runs.share // 3
    for batch in () if dataset is None else read_copy(dataset, most):
        if (room := room - sum(map(bytes_of, batch))) < 0:
            break
        batches.append(batch)
    return batches


def read_copy(dataset: tf.data.Dataset, most: int) -> Iterator[list[tf.Tensor]]:
    """Nothing, unless it can be read with no effect on the user's data or files."""
    definition = dataset_copies.definition_of(dataset)
    if definition is None or not dataset_effects.only_reads(definition):
        return
    for element in dataset_copies.made_from(definition, dataset.element_spec).take(most):
        yield [p for p in tf.nest.flatten(element, expand_composites=True) if p is not None]


def _length(batch: list[Array]) -> int:
    return int(next(iter(batch[0].shape), 1))
