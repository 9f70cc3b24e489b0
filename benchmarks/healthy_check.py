"""What a bare `%gradcheck` costs after a run that is healthy."""

import os
import statistics
import tempfile
import time
from collections.abc import Iterable
from typing import NamedTuple

from IPython.core.interactiveshell import InteractiveShell

from benchmarks.timing import seconds
from tests import score
from tests.programs.generate import generate

_PLAIN_TICK = "✓ The run learns ("
IMPORTS = """
import keras, numpy as np, tensorflow as tf
from keras import layers
keras.utils.set_random_seed(0)
"""
PICTURES = """
y = np.random.randint(4, size=512)
shape = ({side}, {side}, 3)
x = (np.random.normal(size=(4, *shape))[y] + np.random.normal(size=(512, *shape))).astype("f")
model = keras.Sequential([keras.Input(shape), {layers}, layers.Dense(4, "softmax")])
"""
BLOCKS = """*(
    layer
    for width in (32, 64, 64, 128)
    for layer in (
        layers.Conv2D(width, 3, padding="same"),
        layers.BatchNormalization(momentum=0.8),
        layers.ReLU(),
        layers.MaxPooling2D(),
    )
), layers.Flatten(), layers.Dropout(0.3)"""
TRANSFORMER = """
text = (np.random.randint(200, size=(512, 1)) + np.arange(65)) % 200
text[:, :4] = np.random.randint(200, size=(512, 4))
x, y = text[:, :-1], text[:, 1:]
tokens = keras.Input([64], dtype="int32")
state = layers.Embedding(200, 128)(tokens)
for _ in range(2):
    seen = layers.MultiHeadAttention(4, 32, dropout=0.1)(state, state, use_causal_mask=True)
    state = layers.LayerNormalization()(state + seen)
    state = layers.LayerNormalization()(state + layers.Dense(128)(layers.Dense(512, "relu")(state)))
model = keras.Model(tokens, layers.Dense(200, "softmax")(state))
"""
WRONG_LABELS = "y = np.where(np.random.random(y.shape) < 1 / 6, np.roll(y, 1, 0), y)\n"
NOISY_TARGETS = """
x = np.random.normal(size=(2048, 8)).astype("f")
y = x[:, :4].sum(axis=1) + {noise} * np.random.normal(size=2048).astype("f")
hidden = (layers.Dense(2048, "relu") for _ in range(3))
model = keras.Sequential([keras.Input([8]), *hidden, layers.Dense(1)])
"""
REGRESSION = """
model.compile(keras.optimizers.Adam(1e-4), "mse")
model.fit(x, y, epochs=2, validation_split=0.25, verbose=0)
step = model.train_on_batch
"""
TAGGER = """
x = np.random.randint(20, size=(1024, 12))
y = np.roll(x, 1, axis=1) % 4
reader = layers.Bidirectional(layers.LSTM(32, return_sequences=True))
words = [keras.Input([12], dtype="int32"), layers.Embedding(20, 32)]
model = keras.Sequential([*words, reader, layers.Dense(4, "softmax")])
"""
MOBILE_NET = """
y = np.random.randint(4, size=256)
x = np.random.normal(size=(4, 32, 32, 3))[y] + 0.3 * np.random.normal(size=(256, 32, 32, 3))
model = keras.applications.MobileNet((32, 32, 3), alpha=0.5, weights=None, classes=4)
for layer in model.layers:
    if isinstance(layer, layers.BatchNormalization):
        layer.momentum = 0.5  # so that its averages catch up in so short a run
"""
FIT = """
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(x, y, epochs=5, validation_split=0.25, verbose=0)
step = model.train_on_batch
"""
LOOP = """
optimizer = keras.optimizers.Adam()
def step(inputs, labels):
    with tf.GradientTape() as tape:
        chances = model(inputs, training=True)
        loss = tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(labels, chances))
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
for batch in tf.data.Dataset.from_tensor_slices((x, y)).shuffle(512).batch(32).repeat(4):
    step(*batch)
"""


class Run(NamedTuple):
    model: str
    training: str = FIT


def _of_pictures(side: int, layers: str) -> str:
    return PICTURES.format(side=side, layers=layers)


def _regression(noise: float) -> Run:
    return Run(NOISY_TARGETS.format(noise=noise), REGRESSION)


_CONV_NET = _of_pictures(
    16, "*(layers.Conv2D(48, 3, activation='relu') for _ in range(4)), layers.Flatten()"
)
_WIDE = "layers.Flatten(), *(layers.Dense({}, 'relu') for _ in range(3))"
RUNS = {
    "a small MLP": Run(_of_pictures(16, "layers.Flatten(), layers.Dense(32, 'relu')")),
    "a conv net": Run(_CONV_NET),
    "a conv net in an eager loop": Run(_CONV_NET, LOOP),
    "a conv net with batch normalisation": Run(_of_pictures(64, BLOCKS)),
    "a transformer": Run(TRANSFORMER),
    "MobileNet": Run(MOBILE_NET),
    "a bidirectional LSTM": Run(TAGGER, FIT.replace("epochs=5", "epochs=15")),
    "an MLP of 10 million parameters": Run(_of_pictures(16, _WIDE.format(2048))),
    "an MLP of 37 million parameters": Run(_of_pictures(16, _WIDE.format(4096))),
    "a regression of 8 million, a fifth of its variance being noise": _regression(noise=1.0),
    "a transformer, a sixth of its labels being wrong": Run(TRANSFORMER + WRONG_LABELS),
    "a conv net with batch normalisation and such labels": Run(
        _of_pictures(64, BLOCKS) + WRONG_LABELS, FIT.replace("epochs=5", "epochs=3")
    ),
}
# These leave too much error to be called healthy until copies have found no cause.
HALF_LEARNT = {
    "that regression, with half of its variance noise": _regression(noise=2.0),
    "that transformer, with half of its labels wrong": Run(
        TRANSFORMER + WRONG_LABELS.replace("1 / 6", "1 / 2")
    ),
}
RANDOM_SEEDS = range(0, 60, 2)  # An even seed has no mistake.


def share_of_limit(name: str) -> float:
    """The first check of a process, against one second plus ten of the run's steps."""
    shell = _after((IMPORTS, *RUNS[name]))
    check, report = _timed_check(shell)
    if not report.startswith(_PLAIN_TICK):
        raise RuntimeError(f"the run was meant to be healthy:\n{report}")
    return check / _limit(shell)


def first_answer(name: str) -> float:
    """The same for the first answer that is shown."""
    from gradviz.api import run_check
    from gradviz.model.options import CheckOptions

    shell, times = _after((IMPORTS, *HALF_LEARNT[name])), [time.perf_counter()]
    options = CheckOptions(goes_on=True, tell_early=lambda *_: times.append(time.perf_counter()))
    run_check(shell.user_ns, None, None, options)
    return (times[1] - times[0]) / _limit(shell)


def of_random_program(seed: int) -> float | None:
    """In seconds, or None if its run does not plainly do well."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # Some programs write logs and checkpoints.
        check, report = _timed_check(_after(generate(seed).cells))
    return check if report.startswith(_PLAIN_TICK) else None


def _after(cells: Iterable[str]) -> InteractiveShell:
    shell = score.new_shell(load=True)
    for cell in cells:
        shell.run_cell(cell, store_history=True).raise_error()
    return shell


def _timed_check(shell: InteractiveShell) -> tuple[float, str]:
    reports = []
    check = seconds(lambda: reports.append(shell.run_line_magic("gradcheck", "-o -q")))
    return check, str(reports[0])


def _limit(shell: InteractiveShell) -> float:
    steps = (seconds(lambda: shell.ev("step(x[:32], y[:32])")) for _ in range(21))
    return 1 + 10 * statistics.median(steps)
