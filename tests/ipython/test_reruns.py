"""The cells that a patch says to run again, and what `%gradfix` hands out after more have run."""

import pytest

from tests.edits.patching import DATA
from tests.shell import ipython

pytestmark = pytest.mark.slow

CELLS = {
    "loss": "def my_loss(true, guess):\n    return (tf.floor(guess) - true) ** 2",
    "model": "model = keras.Sequential([keras.Input([4]), keras.layers.Dense(3)])",
    "compile": "model.compile('sgd', my_loss)",
    "fit": "model.fit(x, targets, verbose=0)",
    "other": "model.summary()\nunrelated = 1",
    "imports": "import tensorflow as tf",
    "helpers": (
        "def prepare(net):\n    configure(net)\n"
        "def configure(net):\n    net.compile('sgd', my_loss)\n"
        "def prepare_global():\n    model.compile('sgd', my_loss)\n"
        "class Trainer:\n    def prepare_it(self, net):\n        prepare(net)"
    ),
    "by_helper": "prepare(model)",
    "by_global": "prepare_global()",
    "by_method": "Trainer().prepare_it(model)",
    "by_module": "import sys; sys.path.insert(0, '.')\nimport tools\ntools.ready(model, my_loss)",
    "timed": "%%time\nmodel.compile('sgd', my_loss)",
    "outer": "def outer(true, guess):\n    return my_loss(true, guess)",
    "compile_outer": "model.compile('sgd', outer)",
    "step": "with tf.GradientTape() as t:\n    loss = my_loss(targets, x @ w)\nt.gradient(loss, w)",
    "healthy": "with tf.GradientTape() as t:\n    loss = x @ w\nt.gradient(loss, w)",
}


def as_a_kernel():
    from ipykernel.compiler import XCachingCompiler

    ipython().compile.__class__ = XCachingCompiler


def run_cell(code, cell_id):
    from IPython.utils.capture import capture_output

    with capture_output():
        result = ipython().run_cell(code, store_history=True, cell_id=cell_id)
    return result.execution_count, result.success


@pytest.fixture
def shell(trying_shell):
    trying_shell.call(as_a_kernel)
    trying_shell.run(DATA)
    return trying_shell


def run(shell, names, has_ids=True, **edited):
    """Returns the number that each cell then shows."""
    texts = CELLS | edited
    return {n: shell.call(run_cell, texts[n], n if has_ids else None)[0] for n in names.split()}


@pytest.mark.parametrize(
    ("ran", "again"),
    [
        ("loss model other compile fit", "loss compile fit"),
        ("loss model compile loss fit", "loss compile fit"),
        ("loss model compile fit loss", "loss compile fit"),
        ("imports loss model compile fit compile loss imports", "loss compile fit"),
        ("helpers loss model by_helper other fit", "loss by_helper fit"),
        ("loss model helpers by_global fit", "loss by_global fit"),
        ("loss model helpers by_method fit", "loss by_method fit"),
        ("loss model by_module fit", "loss by_module fit"),
        ("loss model timed fit", "loss timed fit"),
        ("outer model compile_outer loss fit", "loss compile_outer fit"),
        ("loss model compile step loss", "loss step"),
    ],
)
def test_the_cells_to_run_again_are_complete_and_in_order(shell, tmp_path, ran, again):
    (tmp_path / "tools.py").write_text("def ready(net, loss):\n    net.compile('sgd', loss)\n")
    numbers = run(shell, ran)
    patch = shell.check().first["patch"]
    assert patch["rerun"] == [numbers[name] for name in again.split()]
    texts = CELLS | {"loss": shell.value("report.findings[0].patch.code")}
    assert all(shell.call(run_cell, texts[name], name)[1] for name in again.split())
    assert shell.check().text.startswith("✓")


def test_a_cell_to_run_again_is_named_as_it_last_ran(shell):
    numbers = run(shell, "loss model compile fit")
    numbers |= run(shell, "compile", compile="model.compile('adam', my_loss)")
    assert shell.check().first["patch"]["rerun"] == [numbers[n] for n in ("loss", "compile", "fit")]


@pytest.mark.parametrize("has_ids", [True, False], ids=["with ids", "without"])
def test_gradfix_hands_out_no_older_text(shell, has_ids):
    run(shell, "loss model compile fit", has_ids)
    shell.check()
    (new,) = run(shell, "loss", has_ids, loss=CELLS["loss"].replace("** 2", "** 4")).values()
    assert f"In [{new}] has since replaced that code" in shell.fails("%gradfix").error
    assert shell.value("getattr(get_ipython(), 'rl_next_input', None)") is None


def test_gradfix_hands_out_no_patch_for_another_step(shell):
    run(shell, "loss model compile fit")
    shell.check()
    run(shell, "healthy")
    assert "another training step has run since" in shell.fails("%gradfix").error


@pytest.mark.parametrize("since", ["loss", "loss step"])
def test_gradfix_follows_cells_that_ran_again_unchanged(shell, since):
    numbers = run(shell, "loss step")
    shell.check()
    numbers |= run(shell, since)
    said = shell.run("%gradfix")
    assert f"is In [{numbers['loss']}], patched. Run it, then In [{numbers['step']}] again" in said


def test_a_cell_that_must_run_between_two_edited_ones_is_joined_with_them(shell):
    texts = {
        "loss": "def error(guess):\n    return np.square(guess.numpy())",
        "compile": "score = error",
        "step": CELLS["step"].replace(
            "my_loss(targets, x @ w)", "tf.constant(error(x @ w).mean()) + len([score])"
        ),
    }
    run(shell, "loss compile step", **texts)
    shell.run("%gradfix")
    joined = shell.value("get_ipython().rl_next_input")
    assert joined.index("tnp.square(guess)") < joined.index("score = error") < joined.index("with")


@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("    guess = tf.round(guess)  # hard labels\n", ""),
        ("    if True:\n        guess = tf.round(guess)\n", "    if True:\n        pass\n"),
    ],
)
def test_no_patch_assigns_a_name_to_itself(shell, line, left):
    def loss(body):
        return f"def my_loss(true, guess):\n    guess = tf.sigmoid(guess)\n{body}    return guess"

    run(shell, "loss step", loss=loss(line))
    shell.run("%gradfix")
    assert shell.value("get_ipython().rl_next_input") == loss(left)
