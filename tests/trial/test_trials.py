"""What a trial says of good and bad patches, for each kind of step."""

import textwrap

import pytest

from tests.edits.patching import run_cells
from tests.trial.trying import PASSED, SET_UP, STEP, needs_confinement, tried

pytestmark = [needs_confinement, pytest.mark.slow]

LOSS = "def steps(true, guess):\n    return (tf.floor(guess) - true) ** 2"
MODEL = "model = keras.Sequential([keras.Input([3])])"
STEPS = {
    "eager": [SET_UP, STEP],
    "traced": [
        SET_UP,
        f"@tf.function\ndef step():\n{textwrap.indent(STEP, '    ')}\n    w.assign_sub(gradient)",
        "for _ in range(10**9):\n    step()",
    ],
    "fit": [
        SET_UP,
        LOSS,
        MODEL,
        "model.add(keras.layers.Dense(1, use_bias=False))",
        "model.compile('sgd', steps)",
        "model.fit(x, x[:, :1], epochs=10**9, verbose=0)",
    ],
    "session": [
        "tf1 = tf.compat.v1\ntf1.disable_eager_execution()",
        "x = tf1.placeholder(tf.float32, [None, 3])\nw = tf1.get_variable('w', [3, 1])",
        "loss = tf.reduce_mean(tf.floor(x @ w) ** 2)\ntrain = tf1.train.AdamOptimizer().minimize(loss)",
        "session = tf1.Session()\nsession.run(tf1.global_variables_initializer())\n"
        "while True:\n    session.run(train, {x: np.ones((4, 3))})",
    ],
}


@pytest.fixture
def shell(trying_shell):
    return trying_shell


@pytest.mark.parametrize("kind", STEPS)
def test_a_good_patch_passes_after_a_few_steps(shell, kind):
    patch = tried(shell, *STEPS[kind])["patch"]
    assert (patch["trial"], patch["tried"], patch["keeps_values"]) == (PASSED, True, True)


def test_a_plain_check_runs_nothing_and_says_so(shell):
    run_cells(
        shell, [SET_UP, STEP, "import gradviz.trial\ngradviz.trial.worker.start_process = None"]
    )
    checked = shell.check()
    assert not checked.first["patch"]["tried"] and "Not tried." in checked.text


def with_candidates(shell, *replacements, keeps_values=True):
    """Try these in place of `tf.floor(x @ w)`, as if gradviz had proposed them."""
    shell.check()
    shell.run(f"""
        import dataclasses, gradviz.api
        finding = report.findings[0]
        edit = finding.patch.edits[0]
        made = lambda new: dataclasses.replace(
            finding.patch, title=new, keeps_values={keeps_values},
            edits=(dataclasses.replace(edit, new=edit.old.replace("tf.floor(x @ w)", new)),),
        )
        report._take([dataclasses.replace(finding, candidates=tuple(map(made, {replacements!r})))])
        gradviz.api.try_patches_of(report, may_be_unconfined=False)""")
    return shell.value("report.to_dict()['findings'][0]")


GOOD = "(x @ w + tf.stop_gradient(tf.floor(x @ w) - x @ w))"


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        ("(x @ w).flatten()", "In [4] raises AttributeError"),
        ("tf.floor(x @ w + 0)", "the same fault remains"),
        ("tf.round(x @ w)", "the check finds another fault in the new lines"),
        ("(x @ w)", "the loss is no longer what it was"),
        (f"({GOOD} + (w.assign(2 * w)[0, 0] * 0))", "is no longer what it was"),
    ],
)
def test_a_bad_patch_is_dropped(shell, new, reason):
    run_cells(shell, [SET_UP, STEP])
    first = with_candidates(shell, new)
    assert first["patch"] is None and reason in first["no_patch"]
    assert new not in first["fix"]


def test_a_patch_that_only_moves_the_cut_elsewhere_is_dropped(shell):
    run_cells(shell, [SET_UP, "def coarse(z):\n    return tf.floor(z)", STEP])
    first = with_candidates(shell, "coarse(x @ w)")
    assert first["patch"] is None and "no more variables get a gradient" in first["no_patch"]


def test_the_next_candidate_is_tried(shell):
    run_cells(shell, [SET_UP, STEP])
    patch = with_candidates(shell, "(x @ w)", GOOD)["patch"]
    assert (patch["title"], patch["trial"]) == (GOOD, PASSED)


@pytest.mark.parametrize(("new", "keeps_values"), [(GOOD, True), ("(x @ w)", False)])
def test_keeping_the_values_is_measured(shell, new, keeps_values):
    run_cells(shell, [SET_UP, STEP])
    patch = with_candidates(shell, new, keeps_values=False)["patch"]
    assert patch["tried"] and patch["keeps_values"] == keeps_values


@pytest.mark.parametrize(
    "reader",
    [
        "later = [float(sum(notes))]",
        "print(f'{sum(notes):.3f} notes')",
        "assert not notes, 'SECRET'",
    ],
)
def test_a_reader_in_a_later_cell_is_run_too(shell, reader):
    run_cells(shell, [SET_UP, f"{STEP}\nnotes = vars().pop('noted', [])", reader])
    first = with_candidates(shell, f"(globals().update(noted=[1.0]) or {GOOD})")
    assert first["patch"] is None and "dropped" in first["no_patch"]
    assert "SECRET" not in shell.value("str(report.to_dict()) + str(report)")


def test_a_loss_that_differs_only_from_the_second_step_is_not_called_the_same(shell):
    step = textwrap.indent(STEP.replace("tf.floor(x @ w)", "guess"), "    ")
    update = "    if gradient is not None:\n        w.assign_sub(0.01 * gradient)"
    patch = tried(shell, SET_UP, f"guess = x @ w\nfor _ in range(3):\n{step}\n{update}")["patch"]
    assert patch["tried"] and not patch["keeps_values"], patch["trial"]


def test_a_difference_that_shows_only_after_some_steps_is_seen(shell):
    loop = f"path = []\nfor _ in range(3):\n{textwrap.indent(STEP, '    ')}\n    path.append(vars().get('kept', w.numpy()))\n    if gradient is not None:\n        w.assign_sub(gradient)"
    run_cells(shell, [SET_UP, loop])
    first = with_candidates(shell, f"(globals().update(kept=w) or {GOOD})")
    assert "path is no longer what it was" in first["no_patch"]


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("x = x * float(input())", "raises EOFError"),
        ("import socket\nsocket.socket().close()\nx = x * 1", "raises PermissionError"),
        ("x = x * hidden", "does not show this fault"),
    ],
)
def test_a_trial_that_cannot_be_made_costs_no_patch(shell, cell, reason):
    shell.value("get_ipython().user_ns.update(hidden=2.0, input=lambda: '2')")
    patch = tried(shell, SET_UP, f"{cell}\n{STEP}")["patch"]
    assert (
        not patch["tried"] and patch["trial"].startswith("Not tried") and reason in patch["trial"]
    )


def test_cells_that_the_step_does_not_need_are_left_out(shell):
    stuck = "import time\nwait = time.sleep(600 * gradviz.api.settings.is_trial)"
    assert (
        tried(shell, SET_UP, stuck, "!echo hello\n%precision 3", STEP)["patch"]["trial"] == PASSED
    )


def test_what_differs_by_itself_fails_no_patch(shell):
    step = f"import time\nbegan = time.perf_counter_ns() % 10**6\n{STEP}"
    assert tried(shell, SET_UP, step)["patch"]["trial"] == PASSED


def test_the_target_and_the_sources_are_those_of_the_check(shell):
    step = "%%time\n" + STEP.rpartition("\n")[0]
    assert tried(shell, SET_UP, step, flags="loss --wrt w")["patch"]["trial"] == PASSED


def test_a_function_as_the_target(shell):
    function = "def loss():\n    return tf.reduce_mean(tf.floor(x @ w) ** 2)"
    assert tried(shell, SET_UP, function, flags="loss")["patch"]["trial"] == PASSED


def test_a_call_of_check_in_a_function(shell):
    step = textwrap.indent(STEP, "    ")
    shell.run(SET_UP)
    shell.run(f"def look():\n{step}\n    return gradviz.check(loss, w, try_patches=True)")
    shell.run("patch = look().findings[0].patch\nassert patch.tried, patch.trial")


def test_a_module_of_a_notebook_is_patched_only_in_the_trial(shell, tmp_path):
    text = "import tensorflow as tf\ndef coarse(z):\n    return tf.floor(z)\n"
    (tmp_path / "rounding.py").write_text(text)
    importing = "import sys; sys.path.insert(0, '.')\nfrom rounding import coarse"
    first = tried(shell, SET_UP, importing, STEP.replace("tf.floor", "coarse"))
    assert first["patch"]["trial"] == PASSED and (tmp_path / "rounding.py").read_text() == text


def test_a_cut_that_waits_is_told_of(shell):
    step = STEP.replace("\ngradient", "\n    loss = tf.round(loss)\ngradient")
    assert "Another error is left" in tried(shell, SET_UP, step)["patch"]["trial"]


def test_gradfix_tries_first_and_refuses_a_patch_that_fails(shell):
    run_cells(shell, [SET_UP, STEP])
    assert PASSED in shell.run("%gradfix")
    run_cells(shell, [f"{STEP}\nassert gradient is None"])
    shell.check()
    said = shell.fails("%gradfix").error
    assert said.count("was tried and dropped: with it, In [6] raises AssertionError") == 1


def test_a_patch_for_a_run_is_tried_in_full_and_keeps_no_values(shell):
    run = (
        "x = np.random.normal(size=(256, 3)).astype('float32')\n"
        "w, optimizer = tf.Variable(tf.zeros([3, 1])), keras.optimizers.SGD(1e-6)\n"
        "for _ in range(60):\n    with tf.GradientTape() as tape:\n"
        "        loss = tf.reduce_mean((x @ w - x[:, :1]) ** 2)\n"
        "    optimizer.apply_gradients([(tape.gradient(loss, w), w)])"
    )
    patch = tried(shell, run, flags="--training")["patch"]
    assert patch["tried"] and not patch["keeps_values"], patch["trial"]
