"""A report tells the run as the user's program saw it, and a tick stands only over a sound one."""

import pytest

from gradviz.analysis.runs.figures import number

pytestmark = pytest.mark.slow

SET_UP = """
x = np.random.default_rng(0).normal(size=(256, 3)).astype("float32")
y = x @ np.float32([[1.0], [-2.0], [0.5]])

def line(rate, keras=keras):
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(rate), "mse")
    return model
"""
LOOP = """
w, losses = tf.Variable(tf.zeros([3, 1]), name="w"), []
{}
def step():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(x @ w - y))
    w.assign_sub(1e-4 * tape.gradient(loss, w))
    return loss
for _ in range(40):
    losses.append(float(step()))
"""
SESSION = """
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    given, w = tf.compat.v1.placeholder("float32", [None, 3]), tf.Variable(tf.zeros([3, 1]))
    loss = tf.reduce_mean(tf.square(given @ w - y))
    train = tf.compat.v1.train.GradientDescentOptimizer(1e-4).minimize(loss)
    session.run(w.initializer)
    losses = [session.run([train, loss], {given: x})[1] for _ in range(40)]
"""
FIT = "model = line(1e-5{}); losses = model.fit(x, y, epochs=5, verbose=0).history['loss']"
KERAS_2 = "import tf_keras\n" + FIT.format(", tf_keras")


@pytest.fixture
def shell(shell):
    shell.run(SET_UP)
    return shell


def said(shell, flags="--training"):
    return " ".join(shell.check(flags).text.split())


@pytest.mark.parametrize(
    "run",
    [LOOP.format(""), LOOP.format("@tf.function"), SESSION, FIT.format(""), KERAS_2],
    ids=["eager", "traced", "session", "fit", "Keras 2"],
)
def test_the_story_and_the_chart_have_the_programs_own_losses(shell, run):
    shell.run(run)
    losses = shell.value("list(map(float, losses))")
    first, last = number(losses[0]), number(losses[-1])
    course = f"stayed at {first}." if first == last else f"went from {first} to {last}."
    assert f"did not fall: it {course}" in shell.value("' '.join(str(gradviz.check()).split())")
    assert f"the loss {course}" in said(shell)
    own = shell.value("report.to_dict()['run_charts'][0]['series'][0]")
    assert own["label"] == "your run" and own["y"] == pytest.approx(losses)


def test_one_epoch_is_told_by_its_steps_and_not_by_their_running_mean(shell):
    shell.run("mean = line(0.05).fit(x, y, batch_size=4, verbose=0).history['loss'][0]")
    assert f"last logged loss {number(shell.value('mean'))}" in said(shell)
    own = shell.value("report.to_dict()['run_charts'][0]['series'][0]['y']")
    assert sum(own) / len(own) == pytest.approx(shell.value("mean"), rel=1e-3)
    assert abs(own[-1]) < 1e-3


def test_a_loss_that_the_step_keeps_to_itself_is_marked_as_replayed(shell):
    shell.run(LOOP.format("@tf.function").replace("return loss", "return 0"))
    assert "(replayed on sampled batches)" in said(shell)
    assert shell.value("report.to_dict()['run_charts'][0]['series'][0]['label']").endswith(
        "replayed"
    )


def test_a_loss_that_fell_in_every_epoch_is_not_said_to_have_stayed(shell):
    shell.run("""
        keras.utils.set_random_seed(6)
        model = keras.Sequential([keras.Input([3]), keras.layers.Dense(16, "relu"), keras.layers.Dense(1)])
        model.compile("adam", "mse")
        model.fit(x, y, epochs=3, verbose=0);
    """)
    assert "did not fall" not in said(shell, "")


BLOWS_UP = """
callbacks = [keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 if epoch < 4 else 1e3),
             keras.callbacks.EarlyStopping("loss", patience=3, restore_best_weights=True)]
model = line(0.1); model.fit(x, y, epochs=20, verbose=0, callbacks=callbacks);"""
GOOD = "model = line(0.1); model.fit(x, y, epochs=3, verbose=0{});"
BEST = "np.float32([[1], [-2], [0.5]])"
NO_TICK = {
    "NaN, and the best weights put back": ([BLOWS_UP], "went from 1.2 to NaN"),
    "weights loaded in a later cell": (
        [GOOD.format("").replace("0.1", "1e-7"), f"model.set_weights([{BEST}, np.zeros(1)])"],
        "learning rate is too low",
    ),
    "weights loaded after a loop": ([LOOP.format("") + f"w.assign({BEST})"], "numbers and gradviz's disagree"),
    "validation": ([GOOD.format(", validation_data=(x / 255, y)")], "The validation inputs are on a different scale"),
    "evaluate": ([GOOD.format(""), "model.evaluate(x[::-1], y, verbose=0)"], "The rows given to `evaluate` look like those of training"),
    "an earlier model": (
        ["for rate in (1e-6, 0.1):\n    model = line(rate); model.fit(x, y, epochs=3, verbose=0)"],
        "another in the same cell may not",
    ),
    "another thread": (
        ["""
        import threading
        slow, model = line(1e-6), line(0.1)
        threads = [threading.Thread(target=m.fit, args=(x, y, 32, n, 0)) for m, n in ((slow, 4), (model, 60))]
        [thread.start() for thread in threads]; [thread.join() for thread in threads];"""],
        "another in the same cell may not",
    ),
    "a metric that contradicts": (
        ["""
        z = np.random.randn(512, 6, 3).astype("float32"); z[..., 0] += 1.5
        model = keras.Sequential([keras.Input((6, 3)), keras.layers.Dense(3), keras.layers.Softmax(axis=1)])
        model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy", metrics=["accuracy"])
        model.fit(z, z.argmax(-1), epochs=10, verbose=0);"""],
        "The softmax runs over the wrong axis",
    ),
    "one class": (
        ["""
        model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1, "sigmoid")])
        model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
        model.fit(x, np.zeros(256), epochs=4, verbose=0);"""],
        "has the same target",
    ),
    "no way to judge": (
        [LOOP.format("").replace("tf.square(x @ w - y)", "-tf.tanh(x @ w + 1)")],
        "gradviz cannot judge this loss",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", NO_TICK)
def test_no_tick_stands_over(shell, name):
    cells, words = NO_TICK[name]
    for cell in cells:
        shell.run(cell)
    text = said(shell)
    assert "✓" not in text and words in text, text


@pytest.mark.parametrize(
    ("more", "later", "covers"),
    [
        ("", "pass", "on training data; no validation was seen"),
        (", validation_split=0.25", "pass", "on training data and by validation"),
        ("", "model.evaluate(x, y, verbose=0)", "on training data and by evaluate"),
    ],
)
def test_a_tick_says_what_it_covers(shell, more, later, covers):
    shell.run(GOOD.format(more))
    shell.run(later)
    assert said(shell).startswith(f"✓ The run learns (judged {covers})")


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("wider = line(unknown)\nwider.fit(x, y)", "failed with NameError before it got to"),
        ("%%gradcheck -q\nunknown", "failed with NameError before it got to"),
        (GOOD.format("") + "\nunknown", "After this step the cell failed with NameError"),
    ],
)
def test_no_tick_stands_over_a_cell_that_crashed(shell, cell, words):
    shell.run(GOOD.format(""))
    shell.attempt(cell)
    text = said(shell, "")
    assert text.startswith("!") and words in text, text


def test_a_plain_check_has_no_tick_over_a_nan_that_the_step_returned(shell):
    shell.run(LOOP.format("@tf.function").replace("- y))", "- y)) + np.nan"))
    text = said(shell, "")
    assert not text.startswith("✓") and "The loss became NaN by step 1." in text


@pytest.mark.parametrize("is_taken", [True, False])
def test_a_cut_in_a_traced_branch_gets_no_tick_until_its_values_are_seen(shell, is_taken):
    shell.run(f"""
        w = tf.Variable(tf.fill((3, 1), 0.4), name="w")
        @tf.function
        def step(quantise):
            with tf.GradientTape() as tape:
                p = x @ w
                if quantise:
                    p = tf.round(p)
                loss = tf.reduce_mean((p - 3) ** 2)
            return tape.gradient(loss, w)
        step(tf.constant({is_taken}));
    """)
    assert said(shell, "").startswith("! loss: w gets a gradient ! Round (In")
    assert said(shell, "--numeric").startswith("✓") != is_taken


def test_a_cut_is_not_gone_where_it_waits_behind_another_or_in_another_loss(shell):
    def checked(loss):
        shell.run(f"with tf.GradientTape() as tape:\n    loss = {loss}\ntape.gradient(loss, w)")
        return said(shell, "")

    shell.run("w = tf.Variable([1.5], name='w')\ndef hard(v):\n    return tf.round(v)")
    for other in ("hard(tf.floor(w))", "w * w"):
        checked("hard(w)")
        assert "is gone" not in checked(other)


def test_the_verdict_has_no_clock_unless_one_is_set(shell):
    shell.run(FIT.format(""))
    shell.run("""
        import itertools, time, unittest.mock
        with unittest.mock.patch.object(time, "monotonic", itertools.count(step=3_600).__next__):
            report = gradviz.check(training=True)
    """)
    assert shell.value("report.findings[0].kind") == "step-too-small"


def test_a_model_that_has_been_freed_is_said_to_be_gone(shell):
    shell.run("import gc; line(1e-6).fit(x, y, epochs=3, verbose=0); gc.collect(); gc.collect()")
    cell = shell.attempt("%gradcheck --training")
    assert "no longer exists" in (cell.error or cell.output) and "✓" not in cell.output


def test_no_tick_stands_over_a_huge_term_that_does_not_fall(shell):
    shell.run("""
        w, level = tf.Variable(tf.zeros([3, 1])), tf.Variable(1.0)
        optimizer = keras.optimizers.Adam(0.1)
        for _ in range(80):
            with tf.GradientTape() as tape:
                loss = keras.losses.MeanSquaredError()(y, x @ w) + tf.sqrt(level**2 + 1e10)
            optimizer.apply(tape.gradient(loss, [w, level]), [w, level])
    """)
    assert shell.check().text.startswith("! Only a part of the model learns")
