"""A check's time follows its step, and not what else the notebook holds."""

import gc
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor

from ipykernel.compiler import XCachingCompiler
from IPython.core.interactiveshell import InteractiveShell

from benchmarks.checking import show
from benchmarks.timing import seconds

SET_UP = """%load_ext gradviz
import keras, numpy as np, tensorflow as tf
x, w = np.ones((8, 4), "float32"), tf.Variable([1.0, 2.0])
"""
# Its check must also find out who holds `w`, which feeds the loss and is not asked about.
CELL = """model = keras.Sequential([keras.Input([4]), keras.layers.Dense(2)])
with tf.GradientTape() as tape:
    loss = tf.reduce_sum(tf.round(model(x)) * w)
tape.gradient(loss, model.weights);"""
# Its check must follow a constant back to the op that it came from.
RERUN = """with tf.GradientTape() as tape:
    scaled = (w * 2).numpy()
    loss = tf.reduce_sum(scaled) + 1
tape.gradient(loss, w);"""
LONG = """def f(h):
{}    return tf.reduce_sum(tf.round(h))
with tf.GradientTape() as tape:
    loss = f(w)
tape.gradient(loss, w);"""
TURNS, PAIRS = 40, 3


def _new_shell(**options):
    shell = InteractiveShell.instance(**options)
    shell.run_cell(SET_UP, store_history=True).raise_error()
    return shell


def _check_after(shell, cell):
    shell.run_cell(cell, store_history=True).raise_error()
    return seconds(show)


def _prepare(cell, cells, heaps):
    # A kernel names a cell by its text, so that all the runs of one are in one file.
    shell = _new_shell(compiler_class=XCachingCompiler) if cell == RERUN else _new_shell()
    for _ in range(cells):
        _check_after(shell, cell)
    shell.user_ns["ballast"] = [[] for _ in range((heaps - 1) * len(gc.get_objects()))]


def _small_check(cell):
    return _check_after(InteractiveShell.instance(), cell)


def _in_turns(cell=CELL, cells=30, heaps=1):
    """A small check in such a notebook, over one in a small notebook, each in its own process."""
    spawn = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, spawn, _prepare, (cell, 30, 1)) as small,
        ProcessPoolExecutor(1, spawn, _prepare, (cell, cells, heaps)) as large,
    ):
        return [
            large.submit(_small_check, cell).result() / small.submit(_small_check, cell).result()
            for _ in range(TURNS)
        ]


def cells():
    """After 500 cells with a check each, over after 50. Each turn is one more cell."""
    return statistics.median(ratio for _ in range(PAIRS) for ratio in _in_turns(cells=480))


def reruns():
    """The same, when they are all runs of one cell."""
    return statistics.median(ratio for _ in range(PAIRS) for ratio in _in_turns(RERUN, cells=480))


def heap():
    """With ten times the objects that TensorFlow and Keras make, over with theirs alone."""
    return statistics.median(ratio for _ in range(PAIRS) for ratio in _in_turns(heaps=10))


def lines():
    """Of a function of 2,000 lines, over one of 200."""
    shell = _new_shell()

    def check(count):
        return _check_after(shell, LONG.format("    h = tf.sin(h) * 1.01 + w\n" * count))

    check(10)
    # As long a turn for each, since a shared machine's speed wanders.
    return statistics.median(
        check(2_000) / statistics.mean(check(200) for _ in range(10)) for _ in range(5)
    )
