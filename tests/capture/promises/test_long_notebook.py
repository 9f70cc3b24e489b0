"""A check does the same work after many cells as after few, and still sees each cell as it is."""

import pytest

pytestmark = pytest.mark.slow

# As ipykernel does, so that a cell which runs again keeps its name.
BY_TEXT = """
from ipykernel.compiler import XCachingCompiler
get_ipython().compile.__class__ = XCachingCompiler
"""
COUNTING = """
import cProfile, gc, pstats
X, w = np.ones((8, 4), "float32"), tf.Variable([1.0, 2.0], name="w")

def calls_after(cell, runs, checks=True):
    for _ in range(runs):
        get_ipython().run_cell(cell, store_history=True).raise_error()
        if checks:
            gradviz.check()
    get_ipython().run_cell(cell, store_history=True).raise_error()
    gc.collect()
    with cProfile.Profile() as profile:
        assert not gradviz.check().ok
    return pstats.Stats(profile).total_calls
"""
THROUGH_NUMPY = """with tf.GradientTape() as tape:
    scaled = (w * 2).numpy()
    loss = tf.reduce_sum(scaled) + 1
tape.gradient(loss, w);"""
NEW_MODEL = """model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1)])
with tf.GradientTape() as tape:
    loss = tf.reduce_sum(tf.round(model(X)))
tape.gradient(loss, model.weights);"""
USE = """
with tf.GradientTape() as tape:
    loss = tf.constant(score(w * 2)) + 1
tape.gradient(loss, w)
"""
MEAN, MAX = (f"def score(p):\n    return np.{name}(p)" for name in ("mean", "max"))


@pytest.mark.parametrize("naming", ["", BY_TEXT], ids=["numbered", "named by text"])
@pytest.mark.parametrize("cell", [THROUGH_NUMPY, NEW_MODEL], ids=["numpy", "keras"])
def test_earlier_cells_add_no_calls_to_a_check(shell, naming, cell):
    shell.run(naming + COUNTING)
    few, many = (shell.value(f"calls_after({cell!r}, {runs})") for runs in (10, 70))
    assert many < 1.01 * few


def test_runs_that_were_never_checked_are_not_each_studied(shell):
    shell.run(BY_TEXT + COUNTING)
    few = shell.value(f"calls_after({THROUGH_NUMPY!r}, 3)")
    many = shell.value(f"calls_after({THROUGH_NUMPY!r}, 50, checks=False)")
    assert (many - few) / 50 < few / 10


def test_a_cell_that_runs_again_becomes_the_newest(shell):
    shell.run(BY_TEXT + "w = tf.Variable([1.0, 2.0])")
    for definition in (MEAN, MAX, MEAN, MAX):
        shell.run(definition)
        number = shell.value("get_ipython().execution_count") - 1
        shell.run(USE)
        source = shell.check().first["source"]
        assert source["place"] == f"In [{number}]" and source["code"] in definition


def test_cells_are_found_after_the_shell_counts_anew(shell):
    shell.run(f"w = tf.Variable([1.0, 2.0])\n{MEAN}{USE}".replace("score", "first_score"))
    assert shell.check().blamed[2] == "return np.mean(p)"
    shell.value("get_ipython().reset(new_session=True)")
    shell.run(f"import numpy as np, tensorflow as tf\nw = tf.Variable([1.0, 2.0])\n{MAX}{USE}")
    source = shell.check().first["source"]
    assert (source["place"], source["code"]) == ("In [1]", "return np.max(p)")


def test_an_unchanged_function_is_read_in_the_new_text_of_its_file(shell, tmp_path):
    unchanged = "import tensorflow as tf\ndef score(p):\n    return p.numpy().sum()\n"
    shell.run("import importlib, sys; sys.path.insert(0, '.'); w = tf.Variable([1.0, 2.0])")
    for factor in ("2", "30"):
        step = f"def step(w):\n    return tf.constant(score(w * {factor}))\n"
        (tmp_path / "objective.py").write_text(unchanged + step)
        shell.run("import objective; importlib.reload(objective)")
        shell.run(USE.replace("tf.constant(score(w * 2))", "objective.step(w)"))
        assert shell.check().blamed[::2] == ("left-tensorflow", "return p.numpy().sum()")


def test_a_timed_cell_binds_names_for_later_ones(shell):
    shell.run("%%time\nimport numpy as arrays\nw = tf.Variable(tf.ones([2]) * 2)")
    shell.run(USE.replace("score", "arrays.mean"))
    assert "tnp.mean" in shell.check().first["patch"]["code"]


def test_a_check_parses_no_cell_that_has_nothing_to_do_with_it(shell):
    for number in range(5):
        shell.run(f"import math\ndef unrelated{number}(a):\n    return math.sqrt(a)")
    shell.run("w = tf.Variable([1.0, 2.0])")
    shell.run("with tf.GradientTape() as tape:\n    loss = tf.nn.relu(-w)\ntape.gradient(loss, w)")
    assert shell.check().statuses == {"w": "zero"}
    shell.run(MEAN + USE)
    assert shell.check().first["patch"]
    shell.run("from gradviz.source.documents import all_cells")
    parsed = shell.value("[cell.text for cell in all_cells() if 'tree' in vars(cell)]")
    assert parsed and not any("unrelated" in text for text in parsed)
