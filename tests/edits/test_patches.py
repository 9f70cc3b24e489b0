"""Each kind of edit, in several spellings: the patch is applied, and then the model must learn."""

import pytest

from gradviz.causes.advice import Patchable
from tests.edits.patching import (
    CLASSIFIES,
    DATA,
    DECIDES,
    FITS,
    assert_learns_when_patched,
    eager,
    fitted,
    run_cells,
    traced,
)
from tests.edits.test_offers import OFFERED
from tests.examples import advice_in

MSE = "loss = tf.reduce_mean(tf.square(guess - targets))"
FALLS = "losses[-1] < 0.5 * losses[0]"
UPDATE = "    losses.append(float(loss))\n    descend([w], tape.gradient(loss, [w]))\n"
LOOP = "for _ in range(steps):\n"
TAPE = "    with tf.GradientTape() as tape:\n"
ZERO_ROW = "x = tf.concat([tf.zeros([1, 4]), x[1:]], 0)\ntargets = targets * tf.cast(tf.range(64) > 0, 'float32')[:, None]"

# By the class of the advice: the cells, what the patched code holds, and the test of success.
PATCHED = {
    "IntoTheTape": [
        (
            f"{LOOP}    hidden = x @ w  # the model\n    # A comment.\n    guess = 1.0 * hidden\n{TAPE}        {MSE}\n{UPDATE}",
            "tape:\n        hidden = x @ w  # the model\n        # A comment.\n        guess",
        ),
        (
            f"{LOOP}{TAPE}        each = tf.square(x @ w - targets)\n    loss = tf.reduce_mean(\n        each\n    )\n{UPDATE}",
            "        loss = tf.reduce_mean(\n            each\n        )\n",
        ),
        (
            f"{LOOP}{TAPE}        gain = -tf.reduce_mean((x @ w - targets) ** 2)\n    descend([w], tape.gradient(-gain, [w]))",
            "objective = -gain\n    descend([w], tape.gradient(objective, [w]))",
        ),
        (eager(MSE, above="guess = x @ w"), "tape:\n        guess = x @ w\n"),
        (("guess = x @ w", eager(MSE)), "tape:\n        guess = x @ w\n"),
        (
            f"\n\n\nfor _ in range(steps):\n\tguess = x @ w\n\twith tf.GradientTape() as t:\n\t\t{MSE}\n\tdescend([w], t.gradient(loss, [w]))",
            "as t:\n\t\tguess = x @ w\n",
        ),
    ],
    "NestTheTapes": [
        (
            f"{LOOP}{TAPE}        with tf.GradientTape() as inner:\n            inner.watch(targets)\n"
            "            half = 0.5 * (targets - x @ w) ** 2\n    slope = inner.gradient(half, targets)\n"
            f"    loss = tf.reduce_mean(slope**2)\n{UPDATE}",
            "        slope = inner.gradient(half, targets)\n        loss",
        ),
    ],
    "ComputeEachStep": [
        (
            eager(
                f"guess = x @ net.kernel\n{MSE}",
                "class Net:\n    def __init__(self):\n        self.raw = w\n        self.kernel = 1.0 * self.raw\nnet = Net()",
            ),
            "    @property\n    def kernel(self):\n        return 1.0 * self.raw\n",
        ),
    ],
    "WatchSource": [
        (
            f"w = tf.zeros([4, 3])\n{LOOP}{TAPE}        guess = x @ w\n        {MSE}\n    w = w - 0.3 * tape.gradient(loss, w)",
            "tape:\n        tape.watch(w)\n",
        ),
        (
            f"v = w.numpy()\n{LOOP}    with tf.GradientTape() as g:\n        w = tf.constant(v)\n        guess = x @ w\n        g.watch(w)\n        {MSE}\n    v = v - 0.3 * g.gradient(loss, w).numpy()",
            "w = tf.constant(v)\n        g.watch(w)\n        guess = x @ w\n        loss",
        ),
        (
            eager(f"guess = x @ w\n{MSE}").replace(
                "Tape()", "Tape(watch_accessed_variables=False)"
            ),
            "tape.watch(w)",
        ),
    ],
    "MakeTapePersistent": [
        (
            eager(f"guess = x @ w\n{MSE}") + "    again = tape.gradient(guess, [w])",
            "tf.GradientTape(persistent=True) as tape",
        ),
    ],
    "MakeVariable": [
        (
            eager(f"guess = x @ w\n{MSE}", "w = tf.Variable(tf.ones([4, 3]), name='w') * 0.1"),
            "w = tf.Variable(tf.ones([4, 3]) * 0.1, name='w')",
        ),
    ],
    "AssignInPlace": [
        (
            f"for _ in range(steps + 1):\n{TAPE}        guess = x @ w\n        {MSE}\n    g = tape.gradient(loss, w)\n    w = w - 0.3 * g  # descend",
            "w.assign_sub(0.3 * g)  # descend",
        ),
        (
            f"b = tf.Variable(0.0)\nfor _ in range(steps + 1):\n{TAPE}        guess = x @ w + b\n        {MSE}\n    dw, db = tape.gradient(loss, [w, b])\n    w, b = w - 0.3 * dw, b - 0.3 * db",
            "    w.assign_sub(0.3 * dw)\n    b.assign_sub(0.3 * db)",
        ),
    ],
    "MakeFloat": [
        (
            eager(f"guess = x @ tf.cast(w, tf.float32)\n{MSE}", "w = tf.Variable([[0, 0, 0]] * 4)"),
            "tf.Variable([[0, 0, 0]] * 4, dtype=tf.float32)",
        ),
        (
            eager(
                f"guess = x @ tf.cast(w, tf.float32)\n{MSE}",
                "w = tf.Variable(np.zeros((4, 3), int), dtype='int32')",
            ),
            'dtype="float32"',
        ),
    ],
    "StayInTensorFlow": [
        (
            eager(
                "guess = x @ w\nnear = guess.numpy()\nguess = (2 * guess).numpy()\nloss = tf.constant(np.mean((guess - near - targets.numpy()) ** 2))"
            ),
            "near = guess\n        guess = 2 * guess\n",
        ),
        (
            eager("loss = tf.constant(np.mean(np.square((x @ w).numpy() - targets.numpy())))"),
            "loss = tnp.mean(tnp.square((x @ w) - targets.numpy()))",
        ),
        (
            eager(
                "loss = tf.convert_to_tensor(error(x @ w), dtype=tf.float32)",
                "import numpy\ndef error(guess):\n    miss = numpy.abs(guess - targets)  # per unit\n    return (miss**2).sum(axis=1).mean() / 3",
            ),
            "miss = tnp.abs(guess - targets)  # per unit\n    return tnp.mean(tnp.sum(miss**2, axis=1)) / 3",
        ),
        (
            eager(
                "parts = []\nfor i in range(3):\n    parts.append(float(tf.reduce_mean(((x @ w)[:, i] - targets[:, i]) ** 2)))\nloss = tf.reduce_mean(np.array(parts))"
            ),
            "tf.reduce_mean(tf.cast(tf.stack(parts), tf.float64))",
        ),
        (
            eager(
                "loss = tf.constant(math.log(1 + tf.reduce_mean((x @ w - targets) ** 2)))",
                "import math",
            ),
            "loss = tnp.log(1 + ",
        ),
        (
            fitted(
                "def loss(y_true, y_pred):\n    true, guess = y_true.numpy(), y_pred.numpy()\n    return np.mean(np.square(true - guess))"
            ),
            "true, guess = y_true, y_pred\n    return tnp.mean(tnp.square(true - guess))",
        ),
    ],
    "ComputeInGraph": [
        (traced("miss = x @ w - targets\nloss = np.mean(np.power(miss, 2))"), "tnp.power(miss, 2)"),
    ],
    "UseTfOps": [
        (
            traced(
                "loss = tf.numpy_function(error, [x @ w, targets], tf.float32)",
                "def error(a, b):\n    return np.mean((a - b) ** 2).astype(np.float32)",
            ),
            "loss = error(x @ w, targets)",
        ),
    ],
    "CallTheModel": [
        (
            eager(
                f"guess = model.predict(x, verbose=0)\n{MSE}",
                "model = keras.Sequential([keras.Input([4]), keras.layers.Dense(3, use_bias=False)])\nw = model.weights[0]",
            ),
            "guess = model(x)\n",
        ),
    ],
    "StraightThrough": [
        (
            eager(
                "p = tf.sigmoid(x @ w)\nhits = tf.reduce_sum(tf.round(yes * p))\nsaid = tf.reduce_sum(tf.round(p))\nloss = 10 - 20 * hits / (said + tf.reduce_sum(yes))"
            ),
            "hits = tf.reduce_sum(soft + tf.stop_gradient(tf.round(soft) - soft))\n        said = tf.reduce_sum(p)",
            DECIDES,
        ),
        (
            eager(f"guess = tf.round(10 * x @ w) / 10\n{MSE}"),
            "soft = 10 * x @ w\n        guess = (soft + tf.stop_gradient(tf.round(soft) - soft)) / 10",
        ),
        (
            traced(f"fine = 16 * x @ w\nguess = tf.math.floor(fine) / 16\n{MSE}"),
            "(fine + tf.stop_gradient(tf.math.floor(fine) - fine)) / 16",
        ),
        (
            eager(f"fine = x @ w\nguess = (fine // 0.1) * 0.1\n{MSE}"),
            "fine / 0.1 + tf.stop_gradient(",
        ),
        (
            fitted(
                "from keras import ops\ndef loss(true, p):\n    return ops.mean(ops.square(true - ops.round(p)))",
                activation="sigmoid",
                y="yes",
            ),
            "ops.square(true - p)",
            DECIDES,
        ),
        (
            eager(
                "said = tf.round(tf.sigmoid(x @ w))\nloss = tf.reduce_mean((said - yes) ** 2)\nhits = said == yes"
            ),
            "said = tf.round(soft)\n        loss = tf.reduce_mean((soft - yes) ** 2)\n        hits = said == yes",
            DECIDES,
        ),
    ],
    "SoftThreshold": [
        (
            traced(
                "chance = tf.sigmoid(x @ w)\nsaid = tf.where(chance < 0.3, tf.zeros_like(chance), tf.ones_like(chance))\nloss = tf.reduce_mean((said - yes) ** 2)"
            ),
            "said = chance\n",
            DECIDES,
        ),
        (
            eager(
                "said = tf.cast(tf.sigmoid(x @ w) > 0.5, tf.float32)\nloss = tf.reduce_mean(tf.cast(said != yes, tf.float32))"
            ),
            "loss = tf.reduce_mean(keras.losses.binary_crossentropy(yes, tf.sigmoid(x @ w)))",
            DECIDES,
        ),
        (
            eager(
                "p = tf.sigmoid(x @ w)\np = tf.where(p > 0.5, 1.0, 0.0)\nloss = tf.reduce_mean((p - yes) ** 2)"
            ),
            "p = tf.sigmoid(x @ w)\n        loss =",
            DECIDES,
        ),
        (
            traced(
                "chance = tf.sigmoid(x @ w)\nsure = chance >= 0.5\nmask = tf.where(sure, 1.0, 0.0)\nloss = tf.reduce_mean((mask - yes) ** 2)"
            ),
            "chance = tf.sigmoid(x @ w)\n        mask = chance\n",
            DECIDES,
        ),
        (
            eager("loss = tf.reduce_mean((tf.cast(0 < x @ w, 'float32') - yes) ** 2)"),
            "tf.sigmoid(greater) + tf.stop_gradient(tf.cast(0 < greater, 'float32') - tf.sigmoid(greater))",
            DECIDES,
        ),
        (
            fitted(
                "def loss(true, p):\n    off = keras.ops.cast(keras.ops.less(p, 0.0), 'float32')\n    return keras.ops.square(true + off - 1)",
                y="yes",
            ),
            "keras.ops.stop_gradient(",
            DECIDES,
        ),
    ],
    "KeepFloat": [
        (
            traced(f"guess = tf.cast(tf.cast(50 * x @ w, tf.int32), tf.float32) / 50\n{MSE}"),
            "tf.stop_gradient(tf.cast(tf.cast(soft, tf.int32), tf.float32) - soft)",
        ),
        (
            eager(
                f"levels = tf.cast(100 * x @ w, tf.int32)\nguess = tf.cast(levels, tf.float32) / 100\n{MSE}"
            ),
            "soft + tf.stop_gradient(tf.cast(tf.cast(soft, tf.int32), tf.float32) - soft)",
        ),
    ],
    "UseScores": [
        (
            eager(
                "scores = x @ w\nguess = tf.argmax(scores, -1)\naccuracy = tf.reduce_mean(tf.cast(tf.equal(guess, labels), tf.float32))\nloss = 1.0 - accuracy\nprint(accuracy)"
            ),
            "tf.equal(guess, labels), tf.float32))\n        loss = tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(labels, scores, from_logits=True))",
            CLASSIFIES,
        ),
        (
            fitted(
                "def loss(true, odds):\n    guess = tf.cast(tf.argmax(odds, axis=1), tf.float32)\n    return tf.reduce_mean(tf.abs(guess - true))",
                activation="softmax",
                y="tf.cast(labels, 'float32')",
            ),
            "odds):\n    return tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(true, odds))",
            CLASSIFIES,
        ),
        (
            traced(
                "chosen = tf.one_hot(tf.argmax(x @ w, 1), 3)\nloss = tf.reduce_mean((chosen - tf.one_hot(labels, 3)) ** 2)"
            ),
            "chosen = tf.nn.softmax(x @ w)",
            CLASSIFIES,
        ),
        (
            eager(
                "heat = 3 * tf.tanh(x @ w)\nplace = tf.cast(tf.argmax(heat, 1), tf.float32)\nloss = tf.reduce_mean((place - 2.0 * yes[:, 0]) ** 2)"
            ),
            "tf.nn.softmax(heat) * tf.range(3, dtype=tf.float32)",
            FALLS,
        ),
    ],
    "RemoveStopGradient": [
        (eager(f"guess = tf.stop_gradient(tf.matmul(x, w))\n{MSE}"), "guess = tf.matmul(x, w)\n")
    ],
    "AllowBackProp": [
        (
            traced(f"guess = tf.map_fn(tf.identity, x @ w, back_prop=False, name='rows')\n{MSE}"),
            "tf.map_fn(tf.identity, x @ w, name='rows')",
        ),
    ],
    "ShuffleIndices": [
        (
            eager("loss = tf.reduce_mean(tf.random.shuffle((x @ w - targets) ** 2)[:48])"),
            "tf.gather(rows, tf.random.shuffle(tf.range(tf.shape(rows)[0])))",
        ),
    ],
    "UseTheTensor": [(eager(f"guess = tf.Variable(x @ w)\n{MSE}"), "guess = x @ w\n")],
    "SwapBack": [
        (
            eager(
                "each = tf.compat.v1.nn.softmax_cross_entropy_with_logits(\n    logits=tf.one_hot(labels, 3),  # kept\n    labels=x @ w,\n)\nloss = tf.reduce_mean(each)"
            ),
            "logits=x @ w,  # kept\n            labels=tf.one_hot(labels, 3),",
            CLASSIFIES,
        ),
        (
            traced(
                "loss = entropy(tf.sigmoid(x @ w), yes)",
                "entropy = keras.losses.BinaryCrossentropy()",
            ),
            "entropy(yes, tf.sigmoid(x @ w))",
            DECIDES,
        ),
    ],
    "UseALoss": [
        (
            fitted("", "keras.metrics.MeanSquaredError()"),
            "Adam(0.1), keras.losses.MeanSquaredError())",
        ),
        (
            eager(
                "loss = mean(tf.reduce_mean((x @ w - targets) ** 2))", "mean = keras.metrics.Mean()"
            ),
            "loss = tf.reduce_mean((x @ w - targets) ** 2)\n        mean(loss)",
        ),
        (
            eager(
                "loss = error(targets, x @ w)",
                "from keras import metrics\nerror = metrics.MeanSquaredError()",
            ),
            "error = keras.losses.MeanSquaredError()",
        ),
        (
            eager(
                "guess = x @ w\nloss = error(targets, guess)",
                "error = tf.keras.metrics.MeanSquaredError()",
            )
            + "print(error.result())",
            "error(targets, guess)\n        loss = keras.losses.MeanSquaredError()(targets, guess)",
        ),
    ],
    "TrainOnALoss": [
        (
            fitted("", "keras.metrics.binary_accuracy", "sigmoid", "yes"),
            "keras.losses.BinaryCrossentropy()",
            DECIDES,
        ),
    ],
    "TrackVariable": [
        (
            "class Mix(keras.layers.Layer):\n    def build(self, shape):\n        self.w = tf.Variable(initial_value=tf.zeros([4, 3]), name='w')\n    def call(self, rows):\n        return rows @ self.w\n"
            "mix = Mix()\n"
            "class Shift(keras.layers.Layer):\n    def build(self, shape):\n        self.b = self.add_weight(shape=(), initializer='zeros')\n    def call(self, rows):\n        return rows + self.b\n"
            "model = keras.Sequential([keras.Input([4]), mix, Shift()])\nmodel.compile(keras.optimizers.Adam(0.1), 'mse')\n"
            "losses += model.fit(x, targets, 64, steps, verbose=0).history['loss']\nw = mix.w",
            "self.w = keras.Variable(initializer=tf.zeros([4, 3]), name='w')",
        ),
    ],
    "SafeRoot": [
        (
            eager(
                "loss = tf.reduce_mean(tf.sqrt(tf.reduce_sum((x @ w - targets) ** 2, 1)))", ZERO_ROW
            ),
            "tf.sqrt(tf.maximum(tf.reduce_sum((x @ w - targets) ** 2, 1), 1e-",
        ),
    ],
    "SafePower": [
        (
            eager(
                "loss = tf.reduce_mean(tf.reduce_sum((x @ w - targets) ** 2, 1) ** 0.5)", ZERO_ROW
            ),
            "tf.maximum(tf.reduce_sum((x @ w - targets) ** 2, 1), 1e-",
        ),
    ],
    "SafeNorm": [
        (
            eager(
                "loss = tf.reduce_mean(keras.ops.norm(x @ w - targets, axis=1))",
                ZERO_ROW,
            ),
            "keras.ops.sqrt(keras.ops.sum(keras.ops.square(x @ w - targets), axis=1) + 1e-",
        ),
    ],
    "CountAsAMetric": [
        (
            traced(
                "loss = 1 - tf.reduce_mean(tf.cast(tf.equal(tf.round(tf.sigmoid(x @ w)), yes), 'float32'))"
            ),
            "keras.losses.binary_crossentropy(yes, tf.sigmoid(x @ w))",
            DECIDES,
        ),
    ],
    "SafeDeviation": [
        (
            eager(f"guess = x @ w\n{MSE}\nloss += 0.01 * {spread}", "w.assign(0 * w)"),
            expected,
        )
        for spread, expected in [
            ("tf.math.reduce_std(w)", "tf.sqrt(tf.math.reduce_variance(w) + 1e-12)"),
            ("keras.ops.std(w, axis=0)[0]", "keras.ops.sqrt(keras.ops.var(w, axis=0) + 1e-12)[0]"),
        ]
    ],
    "ZeroForEmptyMean": [
        (
            eager(f"guess = x @ w\n{MSE}\nloss += tf.reduce_mean(guess[guess > 99] ** 2)"),
            "tf.math.divide_no_nan(tf.reduce_sum(picked), tf.cast(tf.size(picked), picked.dtype))",
        ),
        (
            eager(f"guess = x @ w\nbig = guess[guess > 99]\n{MSE} + keras.ops.mean(big)"),
            "divide_no_nan(keras.ops.sum(big), keras.ops.cast(keras.ops.size(big), big.dtype))",
        ),
    ],
    "UnfuseTheEntropy": [
        (
            eager(
                "with tf.GradientTape() as inner:\n    inner.watch(v)\n"
                "    each = tf.nn.softmax_cross_entropy_with_logits(labels=x @ w, logits=v)\n"
                "slope = inner.gradient(each, v)\n"
                "loss = tf.reduce_mean((slope - tf.reduce_mean(targets, 1, True) + targets) ** 2)",
                "v = tf.zeros([64, 3])",
            ),
            "tf.reduce_sum(-(x @ w) * tf.nn.log_softmax(v), axis=-1)",
            FALLS,
        ),
    ],
    "HoldTheOldSide": [
        (
            eager(
                "new = tf.nn.log_softmax(x @ w)\nold = tf.nn.log_softmax(x @ w)\n"
                "loss = -tf.reduce_mean(tf.exp(new - old) * tf.one_hot(labels, 3))"
            ),
            "tf.exp(new - tf.stop_gradient(old))",
            CLASSIFIES,
        ),
    ],
    "SafeLog": [
        (
            eager(
                "p = tf.sigmoid(x @ w) * tf.cast(x[:, :1] != 0, 'float32')\nloss = -tf.reduce_mean(yes * tf.math.log(p) + (1 - yes) * tf.math.log(1 - p))",
                ZERO_ROW,
            ),
            "tf.math.log(tf.maximum(p, 1e-",
            DECIDES,
        ),
    ],
    "SafeDivision": [
        (
            eager(
                "size = tf.reduce_sum(x**2, 1, keepdims=True)\nloss = tf.reduce_mean((x @ w - targets) ** 2 / size)",
                ZERO_ROW,
            ),
            "tf.math.divide_no_nan((x @ w - targets) ** 2, size)",
        ),
    ],
    "SafeAngle": [
        (
            eager(
                "near = tf.exp(-tf.reduce_mean((x @ w - targets) ** 2, 1))\nloss = tf.reduce_mean(tf.acos(near))",
                ZERO_ROW,
            ),
            "tf.acos(tf.clip_by_value(near, -1.0 + 1e-",
        ),
    ],
    "SafeBranch": [
        (
            eager(
                "miss = tf.reduce_sum((x @ w - targets) ** 2, 1)\nloss = tf.reduce_mean(tf.where(miss > 0, miss**0.6, 0.0))",
                ZERO_ROW,
            ),
            "tf.where(miss > 0, miss, 1.0)**0.6",
        ),
        (
            eager(
                "miss = tf.reduce_sum((x @ w - targets) ** 2, 1)\nroot = tf.pow(miss, 0.6)\nloss = tf.reduce_mean(tf.where(miss == 0, miss, root))",
                ZERO_ROW,
            ),
            "root = tf.pow(tf.where(miss == 0, 1.0, miss), 0.6)",
        ),
    ],
    "SafeExp": [
        (
            eager(
                "z = x @ w - targets\nbent = tf.where(z > 0, z, tf.exp(z + far) - 1)\nloss = tf.reduce_mean(bent**2)",
                "far = 100 * tf.cast((targets < -2) & (x @ w > targets), 'float32')\nfar = tf.constant(far.numpy())",
            ),
            "tf.exp(tf.minimum(z + far, 20.0))",
            "np.isfinite(losses[0]) and min(losses) < losses[0]",
        ),
    ],
    "FiniteMask": [
        (
            eager(
                "scores = tf.where(keep, x @ w, -np.inf)\nloss = tf.reduce_mean((tf.nn.softmax(scores) - tf.one_hot(labels, 3)) ** 2)",
                "keep = (tf.range(64) > 0)[:, None]",
            ),
            "tf.where(keep, x @ w, -1e9)",
            CLASSIFIES,
        ),
    ],
    "LeakyUnit": [
        (
            eager("loss = tf.reduce_mean((tf.nn.relu(x @ w - 1.5) - tf.nn.relu(targets)) ** 2)"),
            "tf.nn.leaky_relu(x @ w - 1.5)",
            "losses[-1] < 0.7 * losses[0]",
        ),
    ],
    "SwitchNotTrainable": [
        (
            "phase = tf.Variable(1.0)\n"
            + traced(
                f"guess = tf.cond(phase > 0, lambda: x @ w, lambda: 2 * x @ w)\n{MSE}"
            ).replace("[w]", "[v for v in (w, phase) if v.trainable]"),
            "phase = tf.Variable(1.0, trainable=False)",
        ),
    ],
    "ParseString": [
        (
            eager("loss = tf.reduce_mean((x @ w - text) ** 2)", "text = tf.as_string(targets)"),
            "x @ w - tf.strings.to_number(text)",
        ),
    ],
    "AddJitter": [
        (
            eager(
                "miss = x @ w - targets\nrows = tf.stack([miss[:, 0], miss[:, 0], miss[:, 1], miss[:, 2]]) / 8\n"
                "loss = tf.reduce_sum(tf.linalg.cholesky(rows @ tf.transpose(rows) * (1 - 1e-6 * tf.eye(4))) ** 2)"
            ),
            " * tf.eye(4)) ** 2)",
        ),
    ],
    "MultiplyOut": [
        (
            eager(
                """
                with tf.GradientTape() as outer:
                    with tf.GradientTape() as inner:
                        miss = x @ w - targets
                        energy = miss**2
                    force = inner.gradient(energy, miss)
                stiffness = outer.gradient(force, miss)
                loss = tf.reduce_mean(stiffness * energy) / 2""",
                ZERO_ROW,
            ),
            "energy = miss * miss",
        ),
    ],
    "WidenTheRange": [
        (
            eager(
                f"guess = tf.quantization.fake_quant_with_min_max_args(x @ w + 9, max=6) - 9\n{MSE}"
            ),
            "(x @ w + 9, max=1",
            "losses[-1] < 0.7 * losses[0]",
        ),
    ],
    "MaskEmptyRows": [
        (
            eager(
                "loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(known, x @ w))",
                "known = tf.one_hot(tf.where(tf.range(64) % 4 == 0, tf.constant(-1, 'int64'), labels), 3)",
            ),
            "(known, x @ w) * tf.reduce_sum(known, axis=-1)",
            CLASSIFIES,
        ),
    ],
    "ScoresAsLogits": [
        (
            eager(
                "loss = entropy(yes, x @ w - 1.5)", "entropy = keras.losses.BinaryCrossentropy()"
            ),
            "BinaryCrossentropy(from_logits=True)",
            "losses[-1] < 0.7 * losses[0]",
        ),
    ],
    "ProbabilityOutput": [
        (
            eager(
                "loss = tf.reduce_mean(keras.losses.binary_crossentropy(yes, tf.nn.relu(x @ w - 1.5)))"
            ),
            "tf.sigmoid(x @ w - 1.5)",
            "losses[-1] < 0.7 * losses[0]",
        ),
    ],
    "SmoothUnit": [
        (
            eager(
                """
                with tf.GradientTape() as outer:
                    outer.watch(x)
                    with tf.GradientTape() as inner:
                        inner.watch(x)
                        height = tf.nn.relu(x @ w + 0.5)
                    slope = inner.gradient(height, x)
                loss = tf.reduce_mean((outer.gradient(slope, x) + 0.2) ** 2)"""
            ),
            "tf.tanh(x @ w + 0.5)",
            "losses[-1] < 0.8 * losses[0]",
        ),
    ],
    "OneUnit": [
        (
            eager(
                "chance = tf.nn.softmax(x @ w[:, :1], axis=-1)\nloss = tf.reduce_mean((chance - yes[:, :1]) ** 2)"
            ),
            "chance = tf.sigmoid(x @ w[:, :1])",
            FALLS,
        ),
    ],
    "UseUpstream": [
        (
            eager(
                "loss = tf.reduce_mean(squared(x @ w - targets))",
                "@tf.custom_gradient\ndef squared(z):\n    return z**2, lambda dy: 2 * z",
            ),
            "lambda dy: dy * (2 * z)",
        ),
    ],
    "CastOperand": [
        (
            eager(
                "loss = tf.reduce_mean((x @ w - wanted) ** 2)",
                "wanted = tf.cast(targets, 'float64')",
            ),
            "x @ w - tf.cast(wanted, tf.float32)",
        ),
        (
            traced(f"guess = tf.matmul(rows, w)\n{MSE}", "rows = tf.cast(x, tf.float64)"),
            "tf.matmul(tf.cast(rows, tf.float32), w)",
        ),
    ],
    "TransposeOperand": [
        (
            eager(f"guess = columns @ w\n{MSE}", "columns = tf.transpose(x)"),
            "tf.linalg.matrix_transpose(columns) @ w",
        ),
    ],
    "AddAxis": [
        (
            eager(
                "loss = tf.reduce_mean(weights * (x @ w - targets) ** 2)", "weights = tf.ones([64])"
            ),
            "tf.expand_dims(weights, -1) * ",
        ),
    ],
    "AddBatchAxis": [
        (
            eager("row = x[0]\nloss = tf.reduce_mean((tf.matmul(row, w) - targets[0]) ** 2)"),
            "tf.matmul(tf.expand_dims(row, 0), w)",
            FALLS,
        ),
    ],
    "DropAxis": [
        (
            eager(
                "loss = tf.reduce_mean((x @ v - targets[:, 0]) ** 2)",
                "w = v = tf.Variable(tf.zeros([4, 1]))",
            ),
            "tf.squeeze(x @ v, -1) - targets[:, 0]",
            FALLS,
        ),
    ],
}
ROWS = [(key, number, *row) for key, rows in PATCHED.items() for number, row in enumerate(rows)]


# The quick suite tries the first spelling of each kind.
@pytest.mark.parametrize(
    "row",
    ROWS,
    ids=lambda row: f"{row[0]} {row[1]}",
)
@pytest.mark.slow
def test_the_patched_code_learns(shell, row):
    key, _, cells, expected, *learned = row
    cells = [cells] if isinstance(cells, str) else cells
    flags = "--numeric" if key in ("UseUpstream", "MaskEmptyRows") else ""
    repaired = assert_learns_when_patched(shell, *cells, learned=[*learned, FITS][0], flags=flags)
    assert expected in repaired.text


def test_every_patch_is_tried():
    advice = advice_in("gradients", "values", "errors")
    patchable = {name for name, kind in advice.items() if issubclass(kind, Patchable)}
    assert patchable - {*PATCHED, *(one.advice for one in OFFERED.values())} == set()


WITHOUT_A_PATCH = {
    "an argument that TensorFlow lacks": eager(
        "loss = tf.constant(np.std((x @ w).numpy(), ddof=1))"
    ),
    "a function that TensorFlow lacks": eager("loss = tf.constant(np.median((x @ w).numpy()))"),
    "an index that only NumPy takes": eager(
        "loss = tf.constant((x @ w).numpy()[np.arange(64), labels.numpy()].mean())"
    ),
    "a rounded index": eager(
        "loss = tf.reduce_sum(tf.gather(x, tf.cast(tf.round(tf.abs(w)), tf.int32)))"
    ),
    "an argmax over the batch": eager("loss = tf.reduce_sum(tf.cast(tf.argmax(x @ w), 'float32'))"),
    "a line that the tape's function does not hold": (
        "def step(guess):\n"
        + TAPE
        + f"        {MSE}\n    return tape.gradient(loss, [w])\nstep(x @ w)"
    ),
    "a line that makes the weights": eager(MSE, "guess = x @ (w := tf.Variable(tf.ones([4, 3])))"),
    "a name that has been bound anew": eager(
        "s = x @ w\nhits = tf.argmax(s, 1) != labels\ns = None\nloss = tf.reduce_mean(tf.cast(hits, 'float32'))"
    ),
    "two calls alike in traced code": traced(
        "loss = tf.reduce_sum(tf.floor(w) + tf.floor(x[0, 0]))"
    ),
}


@pytest.mark.parametrize("name", WITHOUT_A_PATCH)
def test_there_is_no_patch_where_it_might_not_work(shell, name):
    shell.run(DATA + "steps = 1")
    run_cells(shell, [WITHOUT_A_PATCH[name]])
    first = shell.check().first
    assert first["severity"] == "error" and first["patch"] is None
    assert first["no_patch"].endswith(".")
    assert first["fix"].splitlines()[1:2] in ([], ["# An example, not your code:"])
