"""Copies of a dataset. Reading the original would change the order of the user's next epoch."""

from __future__ import annotations

import tensorflow as tf

from gradviz.capture.compat.aliases import Nest

# What a copy gets in place of the state that it would share with the original, as its last input.
_OWN_STATE = {"ShuffleDatasetV3": "DummySeedGenerator", "CacheDatasetV2": "DummyMemoryCache"}


def definition_of(dataset: tf.data.Dataset) -> tf.compat.v1.GraphDef | None:
    """None if it is too large, or holds what cannot be copied."""
    try:
        serialised = dataset._as_serialized_graph(allow_stateful=True)
    except tf.errors.OpError:
        return None
    return tf.compat.v1.GraphDef.FromString(serialised.numpy())


def made_from(definition: tf.compat.v1.GraphDef, element_spec: Nest) -> tf.data.Dataset:
    for node in [node for node in definition.node if node.op in _OWN_STATE]:
        node.input[-1] = definition.node.add(name=f"{node.name}_own", op=_OWN_STATE[node.op]).name
    variant = tf.raw_ops.DatasetFromGraph(graph_def=definition.SerializeToString())
    return tf.data.experimental.from_variant(variant, element_spec)


def copy_or_original(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """For data that the user has asked gradviz to read."""
    definition = definition_of(dataset)
    try:
        return dataset if definition is None else made_from(definition, dataset.element_spec)
    except tf.errors.OpError:  # It holds a resource.
        return dataset
