"""Real models are silent after a step of `fit`; with one cut put in, it is found on its line."""

import pytest

CUT = "return tf.round(t)"
SET_UP = f"""
layers = keras.layers

class Gate(layers.Layer):
    is_cut = False

    def call(self, t):
        if Gate.is_cut:
            {CUT}
        return t

def classify(inputs, features):
    model = keras.Model(inputs, layers.Dense(3)(Gate()(features)))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    return model

classes = np.array([0, 1, 2, 1])
"""

APPLICATION = """
base = keras.applications.{}(weights=None, include_top=False, pooling="avg", input_shape=(32, 32, 3))
build = lambda: classify(base.input, base.output)
data = np.random.rand(4, 32, 32, 3), classes
"""

MODELS = {
    "MobileNetV3": APPLICATION.format("MobileNetV3Small"),
    "EfficientNet": APPLICATION.format("EfficientNetB0"),
    "Transformer": """
        def build():
            tokens = keras.Input([5], dtype="int32")
            t = layers.Embedding(9, 8, mask_zero=True)(tokens)
            t = layers.LayerNormalization()(t + layers.MultiHeadAttention(2, 4, dropout=0.1)(t, t, use_causal_mask=True))
            t = layers.LayerNormalization()(t + layers.Dense(8)(layers.Dense(16, "gelu")(t)))
            return classify(tokens, layers.GlobalAveragePooling1D()(t))
        data = np.random.randint(1, 9, (4, 5)), classes
    """,
    "BiLSTM": """
        def build():
            tokens = keras.Input([5], dtype="int32")
            t = layers.Embedding(9, 4, mask_zero=True)(tokens)
            return classify(tokens, layers.Bidirectional(layers.LSTM(4))(t))
        data = np.array([[1, 2, 3, 0, 0]] * 4), classes
    """,
    "VAE": """
        class Sampling(layers.Layer):
            def call(self, both):
                mean, log_variance = tf.split(both, 2, axis=1)
                self.add_loss(-0.5 * tf.reduce_mean(1 + log_variance - mean**2 - tf.exp(log_variance)))
                return mean + tf.exp(0.5 * log_variance) * tf.random.normal(tf.shape(mean))

        def build():
            parts = [layers.Dense(4), Sampling(), layers.Dense(8, "tanh"), Gate(), layers.Dense(6, "sigmoid")]
            model = keras.Sequential([keras.Input([6]), *parts])
            model.compile("adam", "binary_crossentropy")
            return model
        data = (np.random.rand(4, 6),) * 2
    """,
    "GAN": """
        class GAN(keras.Model):
            def __init__(self):
                super().__init__()
                self.maker = keras.Sequential([keras.Input([2]), layers.Dense(4, "tanh"), layers.Dense(3), Gate()])
                self.judge = keras.Sequential([keras.Input([3]), layers.Dense(4, "tanh"), layers.Dense(1)])
                self.optimizers = keras.optimizers.Adam(), keras.optimizers.Adam()

            def train_step(self, real):
                entropy = keras.losses.BinaryCrossentropy(from_logits=True)
                noise = tf.random.normal([tf.shape(real)[0], 2])
                fake = self.maker(noise)
                with tf.GradientTape() as tape:
                    said = self.judge(real), self.judge(fake)
                    judge_loss = entropy(tf.ones_like(said[0]), said[0]) + entropy(tf.zeros_like(said[1]), said[1])
                weights = self.judge.trainable_weights
                self.optimizers[0].apply_gradients(zip(tape.gradient(judge_loss, weights), weights))
                with tf.GradientTape() as tape:
                    said = self.judge(self.maker(noise))
                    maker_loss = entropy(tf.ones_like(said), said)
                weights = self.maker.trainable_weights
                self.optimizers[1].apply_gradients(zip(tape.gradient(maker_loss, weights), weights))
                return {"loss": maker_loss}

        def build():
            model = GAN()
            model.compile()
            return model
        data = (np.random.rand(4, 3).astype("float32"),)
    """,
    "PINN": """
        class Physics(keras.Sequential):
            def train_step(self, points):
                with tf.GradientTape() as tape:
                    with tf.GradientTape() as second:
                        second.watch(points)
                        with tf.GradientTape() as first:
                            first.watch(points)
                            u = self(points)
                        slope = first.gradient(u, points, unconnected_gradients="zero")
                    curvature = second.gradient(slope, points, unconnected_gradients="zero")
                    loss = tf.reduce_mean((curvature + tf.sin(points)) ** 2) + tf.reduce_mean(self(0 * points) ** 2)
                self.optimizer.apply_gradients(zip(tape.gradient(loss, self.trainable_weights), self.trainable_weights))
                return {"loss": loss}

        def build():
            model = Physics([keras.Input([1]), layers.Dense(8, "tanh"), Gate(), layers.Dense(1)])
            model.compile("adam")
            return model
        data = (np.random.rand(4, 1).astype("float32"),)
    """,
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_silent_when_healthy_and_exact_when_cut(shell, name):
    shell.run(SET_UP)
    shell.run(MODELS[name])
    assert "gradviz" not in shell.run("model = build(); model.fit(*data, verbose=0);")
    healthy = shell.check()
    assert [f for f in healthy.findings if f["severity"] != "note"] == [], healthy.text
    assert set(healthy.statuses.values()) == {"flows"}
    measured = shell.check("--numeric")
    assert measured.ok and "fault of gradviz" not in measured.text, measured.text

    shell.attempt("Gate.is_cut = True; model = build(); model.fit(*data, verbose=0);")
    broken = shell.check()
    assert broken.blamed == ("non-differentiable-op", "Round", CUT), broken.text


@pytest.mark.slow
def test_inception_resnet_fits_one_screen(shell):
    shell.run("""
        model = keras.applications.InceptionResNetV2(weights=None, input_shape=(75, 75, 3))
        with tf.GradientTape() as tape:
            scores = model(tf.random.normal([1, 75, 75, 3]))
            guess = tf.argmax(scores, axis=1)
            loss = tf.reduce_mean(tf.square(tf.cast(guess, tf.float32) - 3.0))
    """)
    checked = shell.check("loss")
    assert checked.blamed == (
        "non-differentiable-op",
        "ArgMax",
        "guess = tf.argmax(scores, axis=1)",
    )
    assert (len(checked.findings), len(checked.statuses)) == (1, 490)
    lines = checked.text.splitlines()
    prose = [line for line in lines if not line.lstrip().startswith(("- ", "+ "))]  # Code is whole.
    assert len(lines) < 20 and max(map(len, prose)) <= 100
