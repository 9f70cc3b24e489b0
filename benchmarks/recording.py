"""What recording costs: the same work with a tool on and off, in turns, in one process."""

import contextlib
import statistics
import tempfile
import time

import keras
import numpy as np
import tensorflow as tf

import gradviz


@contextlib.contextmanager
def check_numerics():
    tf.debugging.enable_check_numerics()
    yield
    tf.debugging.disable_check_numerics()


@contextlib.contextmanager
def debugger_v2():
    with tempfile.TemporaryDirectory() as folder:
        tf.debugging.experimental.enable_dump_debug_info(folder, "FULL_HEALTH", 1_000)
        yield
        tf.debugging.experimental.disable_dump_debug_info()


# With the number of turns; the other two are slow enough for a few to tell.
TOOLS = {
    "gradviz": (gradviz.record, 31),
    "check_numerics": (check_numerics, 2),
    "debugger_v2": (debugger_v2, 2),
}


def mlp():
    layers = [
        keras.layers.Dense(64, "relu"),
        keras.layers.Dense(64, "relu"),
        keras.layers.Dense(10),
    ]
    return keras.Sequential([keras.Input([32]), *layers]), tf.random.normal([32, 32])


def conv_net():
    layers = keras.layers
    parts = [
        layers.Conv2D(8, 3, activation="relu"),
        layers.MaxPool2D(),
        layers.Conv2D(16, 3, activation="relu"),
    ]
    model = keras.Sequential([keras.Input([28, 28, 1]), *parts, layers.Flatten(), layers.Dense(10)])
    return model, tf.random.normal([32, 28, 28, 1])


def training(network, steps, traced=False):
    (model, x), optimizer = network(), keras.optimizers.Adam()
    y = tf.zeros([32], tf.int32)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x)))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    run = tf.function(step) if traced else step
    return lambda: [None for _ in range(steps) if run(x, y) is None]


def fit():
    model, _ = mlp()
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    x, y = np.random.rand(6_400, 32).astype("float32"), np.zeros(6_400, "int32")
    return lambda: model.fit(x, y, verbose=0)


def scalars():
    def loop():
        value, step = tf.constant(0.5), tf.constant(0.1)
        for _ in range(1_000):
            value = tf.sin(value * step + 1.0)

    return loop


WORK = {
    "eager step, small MLP": lambda: training(mlp, 10),
    "eager step, small conv net": lambda: training(conv_net, 8),
    "tf.function step, once traced": lambda: training(mlp, 200, traced=True),
    "model.fit, once traced": fit,
    "a loop of scalar eager ops": scalars,
}


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ratio(name, tool):
    switched_on, turns = TOOLS[tool]
    work = WORK[name]()
    if tool != "gradviz":  # it rewrites graphs, so it needs a model of its own, and to stay on
        without = min(seconds(work) for _ in range(turns + 1))
        with switched_on():
            work = WORK[name]()
            return min(seconds(work) for _ in range(turns + 1)) / without
    with switched_on():
        for _ in range(12):  # until the recorder's buffers are full
            work()
    ratios = []
    for _ in range(turns):
        without = seconds(work)
        with switched_on():
            ratios.append(seconds(work) / without)
    return statistics.median(ratios)
