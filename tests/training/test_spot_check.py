"""A bare check measures a run only as far as it must: on few rows, at its ends, or all along."""

import pytest

pytestmark = pytest.mark.slow

SET_UP = """
from keras import layers
keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
y = rng.integers(4, size=400)
x = (rng.normal(size=(4, 12, 12, 3))[y] + rng.normal(size=(400, 12, 12, 3))).astype("float32")
x, y, x_val, y_val = x[:320], y[:320], x[320:], y[320:]

from gradviz.capture.copies.model_copy import ModelCopy
judged, evaluate = [], ModelCopy.evaluate
def counting(self, *arguments):
    seen = evaluate(self, *arguments)
    judged.append(len(seen.targets[0]) // 32)
    return seen
ModelCopy.evaluate = counting
"""
FIT = """
hidden = [layers.Conv2D(48, 3, activation="relu") for _ in range(3)]
model = keras.Sequential([keras.Input(x.shape[1:]), *hidden, {} layers.Flatten(), layers.Dense(4)])
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
model.fit(x, y, epochs=4, validation_data=(x_val, y_val), verbose=0);
"""
NOISY = """
x = rng.normal(size=(2048, 4)).astype("float32")
y = x[:, 0] + {noise} * rng.normal(size=2048).astype("float32")
hidden = [layers.Dense(512, "relu") for _ in range(2)]
model = keras.Sequential([keras.Input([4]), *hidden, layers.Dense(1)])
model.compile("adam", "mse")
model.fit(x, y, epochs=2, verbose=0);
"""


@pytest.fixture
def shell(shell):
    shell.run(SET_UP)
    return shell


def test_a_healthy_run_gets_its_tick_from_one_batch_at_each_end(shell):
    shell.run(FIT.format(""))
    bare = shell.check()
    assert bare.text.startswith("✓ The run learns") and shell.value("max(judged)") == 1
    assert shell.check("--training").text == bare.text and shell.value("max(judged)") > 1


def test_validation_that_plainly_keeps_its_gain_takes_no_more_rows(shell):
    shell.run("y_val = (y_val + (np.arange(80) % 6 == 0)) % 4")
    shell.run(FIT.format(""))
    assert shell.check().text.startswith("✓ The run learns") and shell.value("max(judged)") == 1


def test_only_a_score_that_is_in_doubt_gets_more_rows(shell):
    shell.run(NOISY.format(noise=0.55))
    assert shell.check().text.startswith("✓ The run learns (")
    *earlier, last = shell.value("judged")
    assert max(earlier) == 1 < last


def test_a_run_that_leaves_much_error_is_told_at_once_and_then_searched(shell):
    shell.run(NOISY.format(noise=1.0))
    shell.run("""
        from gradviz.api import run_check
        from gradviz.model.options import CheckOptions
        told = []
        tell = lambda diagnosis, _: told.append((diagnosis.headline, max(judged[:-1])))
        report = run_check(globals(), None, None, CheckOptions(goes_on=True, tell_early=tell))
    """)
    headline, batches = shell.value("told[0]")
    assert headline.startswith("The run learns, though") and batches == 1
    assert "copies of the model were trained" in shell.value("str(report.to_dict())")


def test_a_small_model_is_measured_between_its_ends_only_under_the_flag(shell):
    shell.run(FIT.format("").replace("range(3)", "range(0)").replace("epochs=4", "epochs=8"))
    text, at_the_ends = shell.check().text, shell.value("len(judged)")
    assert text.startswith("✓ The run learns") and shell.check("--training").text == text
    assert at_the_ends <= 4 < shell.value("len(judged)") - at_the_ends


def test_gradients_that_were_not_measured_are_not_shown(shell):
    shell.run(FIT.format(""))
    shell.check()
    (table,) = shell.value("report.to_dict()['run_tables']")
    assert not any(character.isdigit() for row in table["rows"] for character in row[1])


@pytest.mark.parametrize(
    ("mistake", "layer", "kind"),
    [
        ("x_val = x_val / 255 + 3", "", "train-eval-mismatch"),
        ("", "layers.Softmax(axis=0), layers.Rescaling(32),", "wrong-axis"),
    ],
    ids=["validation", "mixed rows"],
)
def test_a_run_that_trains_well_is_still_searched_for_other_faults(shell, mistake, layer, kind):
    shell.run(mistake + FIT.format(layer))
    assert shell.check().first["kind"] == kind and shell.value("max(judged)") > 1


def test_a_gan_with_no_fault_is_answered_from_its_spot_check(shell):
    shell.run("""
        def net(width, out):
            hidden = [layers.Dense(256, "leaky_relu") for _ in range(2)]
            return keras.Sequential([keras.Input([width]), *hidden, layers.Dense(out)])
        maker, judge = net(4, 2), net(2, 1)
        entropy = keras.losses.BinaryCrossentropy(from_logits=True)
        optimizers = [keras.optimizers.Adam(1e-4, 0.5) for _ in range(2)]
        for real in rng.normal(size=(40, 32, 2)).astype("float32"):
            with tf.GradientTape(persistent=True) as tape:
                said = judge(real), judge(maker(tf.random.normal([32, 4])))
                ones = tf.ones_like(said[0])
                losses = entropy(ones, said[1]), entropy(ones, said[0]) + entropy(0 * ones, said[1])
            for optimizer, loss, model in zip(optimizers, losses, (maker, judge)):
                optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        from gradviz.capture.copies.measurement import Measurement
        stages, at_the_ends = [], Measurement.at_the_ends
        Measurement.at_the_ends = lambda m, h: stages.append(m.model.is_spot_check) or at_the_ends(m, h)
        ModelCopy.evaluate = evaluate
    """)
    bare = shell.check()
    assert bare.text.startswith("! gradviz cannot judge") and shell.value("stages") == [True]
    assert shell.check("--training").text == bare.text
