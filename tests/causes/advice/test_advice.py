"""A cause with one narrow pattern is named on its line, and its advice repairs it."""

import pytest

from tests.examples import advice_in, assert_repair_works, is_worded_as

pytestmark = pytest.mark.slow

ADVICE = advice_in("gradients", "values")
SET_UP = """
x, y = tf.random.uniform([4, 3]), tf.random.uniform([4, 3])
w, v = (tf.Variable(tf.random.uniform([3, 3]), name=name) for name in "wv")

def two_heads(keras):
    rows = keras.Input([3])
    return keras.Model(rows, [keras.layers.Dense(3, name=name)(rows) for name in ("near", "far")])
"""
TF1 = """
          v1 = tf.compat.v1
          with tf.Graph().as_default() as graph:
              rows, wanted, fed = (v1.placeholder("float32", [None, 3]) for _ in range(3))
              first, second = (v1.Variable(tf.eye(3), name=name) for name in ("first", "second"))
              sgd = v1.train.GradientDescentOptimizer(0.1)"""
ENCODER = """
          class Encoder(keras.layers.Layer):
              def __init__(self):
                  super().__init__()
                  self.dense = keras.layers.Dense(3)
        {gain}
              def call(self, rows):
                  hidden = self.dense(rows)
                  return hidden, hidden * self.gain
          encoder = Encoder()
          rows = keras.Input([3])
          model = keras.Model(rows, encoder(rows)[0])
        {freeze}
          model.compile("sgd", "mse")
          model.fit(x, y, verbose=0)
"""
# For each fix: words of the message, the start of the blamed line, and the snippet.
EXAMPLES = {
    "ForwardInTheStep": (
        "given only the finished values, as features",
        "features = tf.tanh(x @ w)",
        """
          @tf.function
          def step(targets, features):
              with tf.GradientTape() as tape:
        +         features = tf.tanh(features @ w)
                  loss = tf.square(features @ v - targets)
              return tape.gradient(loss, [w, v])
        - features = tf.tanh(x @ w)
        + features = x
          step(features=features, targets=y)
        """,
    ),
    "WeightForEachOutput": (
        "loss_weights lists only 1",
        "model.compile",
        """
          import tf_keras
          model = two_heads(tf_keras)
        - model.compile("sgd", ["mse", "mse"], loss_weights=[1.0])
        + model.compile("sgd", ["mse", "mse"], loss_weights=[1.0, 0.5])
          other = two_heads(tf_keras)
          other.compile("sgd", "mse", loss_weights=[1.0, 1.0])
          model.fit(x, [y, y], verbose=0)
        """,
    ),
    "TargetForEachOutput": (
        "no target for output 2 (far)",
        "model.fit",
        """
          import tf_keras
          model = two_heads(tf_keras)
          model.compile("sgd", "mse")
        - model.fit(x, {"near": y}, verbose=0)
        + model.fit(x, {"near": y, "far": y}, verbose=0)
        """,
    ),
    "LossForTheOutput": (
        "no loss for output 2 (far)",
        "model.compile",
        """
          model = two_heads(keras)
        - model.compile("sgd", ["mse", None])
        + model.compile("sgd", ["mse", "mse"])
          model.fit(x, [y, y], verbose=0)
        """,
    ),
    "UseThePredictions": (
        "never reads the predictions",
        "return tf.square",
        """
          def error(y_true, y_pred):
        -     return tf.square(y_true - y_true)
        +     return tf.square(y_true - y_pred)
          model = keras.Sequential([keras.layers.Dense(3)])
          model.compile("sgd", error, run_eagerly=True)
          model.fit(x, y, verbose=0)
        """,
    ),
    "ReplaceThePlaceholder": (
        "the placeholder fed, and not from hidden",
        "loss = ",
        f"""{TF1}
              hidden = rows @ first
        -     loss = tf.square(wanted - fed @ second)
        +     loss = tf.square(wanted - hidden @ second)
              sgd.minimize(loss)
        """,
    ),
    "GiveAVarList": (
        "does not use second",
        "pairs = ",
        f"""{TF1}
              sync, target = second.assign(first), rows @ second
              loss = tf.square(rows @ first - wanted)
        -     pairs = sgd.compute_gradients(loss)
        +     pairs = sgd.compute_gradients(loss, var_list=[first])
              clipped = [tf.clip_by_norm(slope, 1.0) for slope, _ in pairs]
        """,
    ),
    "AskAfterTheStop": (
        "with respect to action",
        "held = ",
        f"""{TF1}
              action = rows @ first
              held = tf.stop_gradient(action)
              score = held @ second
        -     tf.gradients(score, action)
        +     tf.gradients(score, held)
        """,
    ),
    "BypassTheStop": (
        "keeps another loss away",
        "score = ",
        """
          with tf.GradientTape(persistent=True) as tape:
              action = x @ w
              score = tf.stop_gradient(action) @ v
              error = tf.square(score - y)
        -     gain = -score
        +     gain = -(action @ v)
          tape.gradient(error, [w, v])
          tape.gradient(gain, [w])
        """,
    ),
    "KeepOrOpenTheStop": (
        "while the others learn",
        "features = ",
        """
          with tf.GradientTape() as tape:
              features = tf.stop_gradient(tf.matmul(x, w))
              loss = tf.square(features @ v - y)
        - tape.gradient(loss, [w, v])
        + tape.gradient(loss, [v])
        """,
    ),
    "FreezeTheSpare": (
        "an extra result of Encoder",
        "return hidden",
        ENCODER.format(
            gain='          self.gain = self.add_weight(shape=(), initializer="ones")',
            freeze="+ encoder.gain.trainable = False",
        ),
    ),
    "LeaveOutTheSpare": (
        "an extra result of Encoder",
        "return hidden",
        "\n          import tf_keras as keras"
        + ENCODER.format(
            gain="-         self.gain = tf.Variable(1.0)\n"
            "        +         self.gain = tf.Variable(1.0, trainable=False)",
            freeze="  pass",
        ),
    ),
    "ScoreTheOutput": (
        "Nothing reads values",
        "policy, values = ",
        """
          model = two_heads(keras)
          with tf.GradientTape() as tape:
              policy, values = model(x)
        -     loss = policy**2 + (x - y) ** 2
        +     loss = policy**2 + (values - y) ** 2
          tape.gradient(loss, model.trainable_variables)
        """,
    ),
    "MakeItIfNeeded": (
        "did not take it",
        "self.skip = ",
        """
          class Block(tf.Module):
              def __init__(self, projects):
                  self.projects = projects
        -         self.skip = tf.Variable(tf.eye(3))
        +         if projects:
        +             self.skip = tf.Variable(tf.eye(3))
              def __call__(self, rows):
                  if self.projects:
                      return rows @ self.skip
                  return rows
          one, two = Block(True), Block(False)
          with tf.GradientTape() as tape:
              loss = two(one(x))
          tape.gradient(loss, one.trainable_variables + two.trainable_variables)
        """,
    ),
    "TakeTheBranch": (
        "did not take it",
        "self.spread = ",
        """
          class Noisy(tf.Module):
              def __init__(self):
                  self.spread = tf.Variable(1.0)
              def __call__(self, rows, training=False):
                  if training:
                      rows = rows + self.spread * y
                  return rows
          noisy = Noisy()
          with tf.GradientTape() as tape:
        -     loss = noisy(x @ w)
        +     loss = noisy(x @ w, training=True)
          tape.gradient(loss, [w, noisy.spread])
        """,
    ),
    "ComputeTheLoss": (
        "is a constant",
        "score = ",
        """
          with tf.GradientTape() as tape:
        -     score = tf.constant([4.4])
        +     score = x @ w
          tape.gradient(score, w)
        """,
    ),
    "NoneMeansZero": (
        "does not change with w",
        "outer.gradient",
        """
          with tf.GradientTape() as outer:
              with tf.GradientTape() as inner:
        -         height = 5 * w
        +         height = 5 * w * w
              slope = inner.gradient(height, w)
          outer.gradient(slope, w)
        """,
    ),
    "NameItOnce": (
        "computed twice",
        "tf.gradients",
        f"""{TF1}
        -     tf.gradients(tf.square(rows + 1), rows + 1)
        +     shifted = rows + 1
        +     tf.gradients(tf.square(shifted), shifted)
        """,
    ),
    "IntoTheLossFunction": (
        "not recording",
        "cost = ",
        """
          import tf_keras
        - cost = tf.square(x @ w)
        - tf_keras.optimizers.SGD().minimize(lambda: cost, [w])
        + tf_keras.optimizers.SGD().minimize(lambda: tf.square(x @ w), [w])
        """,
    ),
    "IntoTheModel": (
        "not recording",
        "gain = ",
        """
          class Scale(keras.layers.Layer):
              def __init__(self):
                  super().__init__()
                  self.log_gain = self.add_weight(shape=(), initializer="ones")
              def call(self, rows):
        +         gain = tf.exp(self.log_gain)
                  return rows * gain
          scale = Scale()
        - gain = tf.exp(scale.log_gain)
          model = keras.Sequential([scale])
          model.compile("sgd", "mse", run_eagerly=True)
          model.fit(x, y, verbose=0)
        """,
    ),
    "BothSidesAsTensors": (
        "in np.sin,",
        "residual = ",
        """
          with tf.GradientTape() as tape:
              u = x @ w
        -     residual = u - np.sin(u)
        +     residual = u - tf.sin(u)
              loss = tf.reduce_mean(residual**2)
          tape.gradient(loss, w)
        """,
    ),
    "TakeTheDerivative": (
        "in np.gradient,",
        "residual = ",
        """
          model = keras.Sequential([keras.layers.Dense(3, "tanh")])
          with tf.GradientTape() as tape:
        -     u = model(x)
        -     residual = np.gradient(u, axis=0) + u
        +     with tf.GradientTape() as inner:
        +         inner.watch(x)
        +         u = model(x)
        +     du_dx = inner.gradient(u, x)
        +     residual = du_dx + u
              loss = tf.reduce_mean(residual**2)
          tape.gradient(loss, model.trainable_variables)
        """,
    ),
    "GuardTheSpread": (
        "Column 1 of raw never changes",
        "rows = ",
        """
          raw = np.array([[1, 7, 2], [3, 7, 1], [2, 7, 5]], "float32")
        - rows = (raw - raw.mean(0)) / raw.std(0)
        + rows = (raw - raw.mean(0)) / (raw.std(0) + 1e-7)
          with tf.GradientTape() as tape:
              loss = tf.reduce_mean(tf.matmul(rows, w) ** 2)
          tape.gradient(loss, w)
        """,
    ),
    "SoftWindow": (
        "bounds a slice",
        "start, stop = ",
        """
          edges, signal = tf.Variable([2.0, 6.0]), tf.random.uniform([9])
          with tf.GradientTape() as tape:
        -     start, stop = tf.cast(edges, tf.int32)
        -     loss = tf.reduce_sum(signal[start:stop])
        +     start, stop, positions = edges[0], edges[1], tf.range(9.0)
        +     mask = tf.sigmoid(positions - start) * tf.sigmoid(stop - positions)
        +     loss = tf.reduce_sum(signal * mask)
          tape.gradient(loss, edges)
        """,
    ),
    "Interpolate": (
        "picks an entry",
        "value = ",
        """
          position, table = tf.Variable(1.25), tf.constant([0.0, 4.0, 8.0])
          with tf.GradientTape() as tape:
        -     value = table[tf.cast(position, tf.int32)]
        +     weights = tf.nn.relu(1 - tf.abs(position[..., None] - tf.range(float(len(table)))))
        +     value = tf.tensordot(weights, table, 1)
          slope = tape.gradient(value, position)
        + assert (value, slope) == (5.0, 4.0)
        """,
    ),
    "BlendTheRows": (
        "ArgMax has no gradient",
        "vectors = ",
        """
          words = keras.layers.Embedding(3, 2, trainable=False)
          words.build()
          with tf.GradientTape() as tape:
              scores, table = x @ w, words.embeddings
        -     vectors = words(tf.argmax(scores, -1))
        +     vectors = tf.tensordot(tf.nn.softmax(scores), table, 1)
          tape.gradient(vectors, w)
        """,
    ),
    "NotStateful": (
        "ignores start",
        "last = ",
        """
          import tf_keras
        - layer = tf_keras.layers.SimpleRNN(3, stateful=True)
        + layer = tf_keras.layers.SimpleRNN(3)
          start = tf.ones([1, 3])
          for _ in range(2):
              with tf.GradientTape() as tape:
                  tape.watch(start)
                  last = layer(x[None], initial_state=start)
              tape.gradient(last, start)
        """,
    ),
    "UseAV1Optimizer": (
        "not recording",
        "loss = ",
        f"""{TF1}
              import tf_keras
              loss = tf.square(rows @ first @ second - wanted)
        -     tf_keras.optimizers.legacy.Adam().minimize(lambda: loss, [first, second])
        +     train_op = tf.compat.v1.train.AdamOptimizer(0.001).minimize(loss)
        """,
    ),
    "ComputeInTheBody": (
        "row is a new tensor that map_fn hands to its body",
        "return tf.gradients",
        f"""{TF1}
              energy = tf.square(rows)
              def slope(row):
        +         energy = tf.square(row)
                  return tf.gradients(energy, row)[0] + 0
              tf.map_fn(slope, rows)
        """,
    ),
    "UseItInCall": (
        "Affine makes",
        "self.shift = ",
        """
          class Affine(keras.layers.Layer):
              def build(self, shape):
                  self.gain = self.add_weight(shape=[3], name="gain")
                  self.shift = self.add_weight(shape=[3], name="shift")
              def call(self, rows):
        -         return rows * self.gain
        +         return rows * self.gain + self.shift
          model = keras.Sequential([keras.Input([3]), Affine()])
          model.compile("sgd", "mse")
          model.fit(x, y, verbose=0)
        """,
    ),
    "UseItOrTakeZero": (
        "area was not computed from depth",
        "depth = ",
        """
          side = tf.Variable(2.0)
          depth = tf.Variable(5.0)
          with tf.GradientTape() as tape:
              area = side**2
        - tape.gradient(area, [side, depth])
        + tape.gradient(area, [side])
        """,
    ),
    "GiveAFreshCopy": (
        "from its cache",
        "loss = ",
        """
          from tensorflow_probability import bijectors
          bijector = bijectors.Softplus()
          x = bijector.inverse(x + 1)
          with tf.GradientTape() as tape:
              tape.watch(x)
        -     loss = tf.square(bijector.forward(x))
        +     y = bijector.forward(tf.identity(x))
        +     loss = tf.square(y)
          tape.gradient(loss, x)
        """,
    ),
    "MakeTheDataFloat": (
        "is int32",
        "kernel = ",
        """
          with tf.Graph().as_default() as graph:
        -     counts = tf.compat.v1.placeholder("int32", [None, 3])
        +     counts = tf.compat.v1.placeholder("float32", [None, 3])
              kernel = tf.compat.v1.Variable(tf.ones([3, 1], counts.dtype))
              tf.gradients(tf.cast(counts @ kernel, "float32"), kernel)
        """,
    ),
    "LogOfTheLogits": (
        "probably from this logarithm",
        "loss = ",
        """
          for step in range(9):
              w.assign(w * {5: 9e3, 6: 1 / 9e3}.get(step, 1))  # A replay knows nothing of this.
              with tf.GradientTape() as tape:
        -         loss = -tf.reduce_mean(y * tf.math.log(tf.nn.softmax(x @ w)))
        +         loss = -tf.reduce_mean(y * tf.nn.log_softmax(x @ w))
              w.assign_sub(1e-6 * tape.gradient(loss, w))
        """,
    ),
    "CheckTheLabels": (
        "sigmoid is saturated at the label",
        "judge = ",
        """
          sure = keras.initializers.Constant(200.0)
          judge = keras.layers.Dense(1, "sigmoid", bias_initializer=sure)
          net = keras.Sequential([keras.Input([3]), judge])
          with tf.GradientTape() as tape:
        -     loss = keras.losses.BinaryCrossentropy()(tf.ones([4, 1]), net(x))
        +     loss = keras.losses.BinaryCrossentropy()(tf.zeros([4, 1]), net(x))
          tape.gradient(loss, net.trainable_variables)
        """,
    ),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_fix(shell, name):
    says, line, diff = EXAMPLES[name]
    finding, repaired = assert_repair_works(shell, diff, SET_UP)
    assert says in finding["message"] and finding["source"]["code"].startswith(line), finding
    advice, *code = finding["fix"].splitlines()
    assert is_worded_as(ADVICE[name], advice), finding
    assert all(part.strip() in repaired for part in code if not part.startswith("#"))
