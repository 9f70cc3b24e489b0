"""Programs that look like a cause and are none, and causes that hide behind another."""

import pytest

from gradviz.causes.gradients.non_differentiable_op.known_ops import SoftRanks
from tests.causes.situations.table import Situation, assert_situation, situations

pytestmark = pytest.mark.slow

SET_UP = """
x, y = tf.random.uniform([4, 3]), tf.random.uniform([4, 3])
w, v = (tf.Variable(tf.random.uniform([3, 3]), name=name) for name in "wv")
v1 = tf.compat.v1
"""
CTC = """
    labels = tf.constant([[1, 2, 0], [2, 2, 1]])
    def step():
        with tf.GradientTape() as tape:
            logits = tf.ones([2, {frames}, 3]) @ w
            each = tf.nn.ctc_loss(labels, logits, [2, 3], [{frames}] * 2, False, blank_index=0)  #!
        return tape.gradient(each, w)
    {run}()
"""
SET_WEIGHTS = """
    import {keras} as keras
    layer = keras.layers.Dense(3, use_bias=False)
    layer.build([None, 3])
    with tf.GradientTape() as tape:
        kernel = tf.tanh(w)
        layer.set_weights([kernel])  #!
        loss = layer(x)
    tape.gradient(loss, w)
"""


@pytest.fixture
def shell(shell):
    shell.run(SET_UP)
    return shell


@situations(
    critic_leaves_the_actor_alone=Situation(
        """
        with tf.GradientTape(persistent=True) as tape:
            action = x @ w
            error = tf.square(tf.stop_gradient(action) @ v - y)
            gain = -(action @ v)
        tape.gradient(gain, [w])
        tape.gradient(error, [w, v])
        """,
        says="that another loss trains",
    ),
    target_network_in_the_default_list=Situation(
        """
        v1.disable_eager_execution()
        rows, wanted = (v1.placeholder("float32", [None, 3]) for _ in range(2))
        online, target = v1.Variable(tf.eye(3)), v1.Variable(tf.eye(3))
        later, sync = rows @ target, target.assign(online)
        v1.train.AdamOptimizer().minimize(tf.square(rows @ online - wanted))
        """,
        says="that assignments set",
    ),
    labels_are_no_stand_in=Situation(
        """
        v1.disable_eager_execution()
        rows, wanted = (v1.placeholder("float32", [None, 3]) for _ in range(2))
        hidden = rows @ v1.Variable(tf.eye(3))
        output = hidden @ v1.Variable(tf.eye(3))  #!
        v1.train.AdamOptimizer().minimize(tf.square(hidden - wanted))
        """,
        "disconnected",
        says="The loss never uses",
    ),
    unknown_is_a_placeholder=Situation(
        """
        v1.disable_eager_execution()
        fed, unknown = v1.placeholder("float32", []), v1.Variable(1.0)
        height = 2 * fed - 5  #!
        v1.train.AdamOptimizer().minimize(height)
        """,
        "disconnected",
        says="the placeholder fed, and not from unknown",
    ),
    weights_in_the_place_of_the_loss=Situation(
        """
        v1.disable_eager_execution()
        weights = [v1.Variable(1.0), v1.Variable(2.0)]
        cost = weights[0] * weights[1]
        tf.gradients(*(weights, cost))  #!
        """,
        "disconnected",
        says="cost was computed from the list of weights",
    ),
    source_made_beside_the_loss=Situation(
        """
        with tf.GradientTape() as tape:
            tape.watch(x)
            blend = 0.5 * x + y  #!
            score = tf.square(x)
        tape.gradient(target=score, sources=blend)
        """,
        "disconnected",
        says="score: blend gets no gradient The loss never uses blend. Its own path branches off earlier, at x",
    ),
    layer_made_in_call_of_a_graph=Situation(
        """
        import tf_keras as keras
        v1.disable_eager_execution()
        class Wrapper(keras.layers.Layer):
            def call(self, rows):
                return keras.layers.Dense(3)(rows)  #!
        rows = keras.Input([3])
        model = keras.Model(rows, keras.layers.Dense(3)(Wrapper()(rows)))
        model.compile("sgd", "mse")
        model.fit(np.ones([4, 3]), np.ones([4, 3]), verbose=0)
        """,
        "not-trained",
        says="during `call`",
    ),
    shared_helper=Situation(
        """
        def project(rows, by):
            return tf.matmul(rows, by)  #!
        with tf.GradientTape() as tape:
            loss = project(x, v)
            forgotten = project(y, w)
        tape.gradient(loss, [w, v])
        """,
        "disconnected",
        says="Called In [4], line 5 forgotten = project(y, w)",
    ),
    forward_pass_before_a_plain_step=Situation(
        """
        def step(guess):
            with tf.GradientTape() as tape:
                loss = tf.square(guess - y)
            return tape.gradient(loss, w)
        def train():
            guess = x @ w  #!
            step(guess)
        train()
        """,
        "outside-tape",
        says="in place of guess, and move this line into step",
    ),
    expected_gaps_do_not_contradict_the_tick=Situation(
        """
        with tf.GradientTape(persistent=True) as tape:
            error = tf.square(tf.stop_gradient(x @ w) @ v - y)
            gain = -(x @ w @ v)
        tape.gradient(gain, [w])
        tape.gradient(error, [w, v])
        """,
        says="✓ error: 1 of 2 variables gets no gradient, as expected",
    ),
    ids_that_are_floats=Situation(
        """
        ids = tf.constant([0.0, 2.0])
        with tf.GradientTape() as tape:
            tape.watch(ids)
            vectors = keras.layers.Embedding(3, 2)(ids)  #!
        tape.gradient(vectors, ids)
        """,
        "non-float-dtype",
        says="Ask for the gradient of the float vectors",
    ),
    state_of_a_layer_stored_in_an_array=Situation(
        """
        import tf_keras
        layer = tf_keras.layers.LSTM(3, return_state=True, trainable=False)
        def summarise(rows, width):
            table = np.zeros([1, width], "float32")
            _, state, _ = layer(rows)
            table[:] = state  #!
            return tf.convert_to_tensor(table)
        class Reader:
            def __init__(self, width):
                self.width = width
        with tf.GradientTape() as tape:
            loss = summarise((x @ w)[None], Reader(3).width)
        tape.gradient(loss, w)
        """,
        "left-tensorflow",
        says="Collect the tensors in a Python list",
    ),
    two_requests_on_one_line=Situation(
        """
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            loss = x * y
        first = tape.gradient(loss, x); second = tape.gradient(loss, y)
        """,
        "not-watched",
        says="y is a plain tensor",
    ),
    none_that_stops_a_sampler_leads=Situation(
        """
        from tensorflow_probability import mcmc
        sampler = mcmc.HamiltonianMonteCarlo(lambda used, forgotten: -(used**2), 0.1, 2)
        sampler.bootstrap_results([tf.constant(0.0), tf.constant(1.0)])
        """,
        "disconnected",
    ),
    copied_target=Situation(
        """
        with tf.GradientTape() as tape:
            values = x @ w
            target = values.numpy()
            target[:, 0] = 1.0
            loss = tf.reduce_mean(tf.square(target - values))
        tape.gradient(loss, w)
        """
    ),
    target_of_another_pass=Situation(
        """
        with tf.GradientTape() as tape:
            target = 1.0 + 0.9 * np.mean(y @ w)
            loss = tf.reduce_mean(tf.square(target - x @ w))
        tape.gradient(loss, w)
        """
    ),
    numpy_under_a_stop=Situation(
        """
        with tf.GradientTape() as tape:
            u = x @ w
            loss = tf.reduce_mean(tf.square(tf.stop_gradient(np.sin(u)) + u))
        tape.gradient(loss, w)
        """
    ),
    missing_value_is_no_constant_column=Situation(
        """
        raw = np.array([[1, np.nan, 2], [3, 7, 1], [2, 8, 5]], "float32")
        rows = (raw - raw.mean(0)) / raw.std(0)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.matmul(rows, w) ** 2)
        tape.gradient(loss, w)
        """,
        "non-finite-gradient",
        says="The data already holds NaN",
    ),
    saturated_at_the_label_zero=Situation(
        """
        with tf.GradientTape() as tape:
            logits = x @ w - 200  #!
            loss = keras.losses.BinaryCrossentropy(from_logits=True)(0 * y, logits)
        tape.gradient(loss, w)
        """,
        "zero-gradient",
        says="saturated at the label",
    ),
    saturated_and_clipped=Situation(
        """
        with tf.GradientTape() as tape:
            chances = tf.sigmoid(x @ w + 200)  #!
            loss = keras.losses.BinaryCrossentropy()(0 * y, chances)
        tape.gradient(loss, w)
        """,
        "zero-gradient",
        "Sigmoid",
    ),
    dense_labels_too_long=Situation(
        CTC.format(frames=3, run="step"), "non-finite-gradient", says="example 1 needs 4 and has 3"
    ),
    dense_labels_too_long_in_a_trace=Situation(
        CTC.format(frames=3, run="traced = tf.function(step); traced"),
        "non-finite-gradient",
        says="1 of 2 examples",
    ),
    dense_labels_that_just_fit=Situation(CTC.format(frames=4, run="step")),
    set_weights_in_keras_2=Situation(
        SET_WEIGHTS.format(keras="tf_keras"), "through-variable", says="the new weights as tensors"
    ),
    set_weights_in_keras_3=Situation(
        SET_WEIGHTS.format(keras="keras"), "through-variable", says="the new weights as tensors"
    ),
)
def test_situation(shell, situation):
    assert_situation(shell, situation)


@pytest.mark.parametrize(
    "body", ["self.first(rows); return self.second(rows)", "return self.second(rows)"]
)
def test_a_skipped_layer_is_never_told_to_be_frozen(shell, body):
    hint = shell.run(f"""
        class Net(keras.Model):
            def __init__(self):
                super().__init__()
                self.first, self.second = keras.layers.Dense(3), keras.layers.Dense(3)
                self.first.build([None, 3])
            def call(self, rows):
                {body}
        model = Net()
        model.compile("sgd", "mse")
        model.fit(x, y, verbose=0)""")
    checked = shell.check()
    assert checked.first["kind"] == "disconnected" and "gradviz:" in hint
    for words in ("freeze", "trainable", "harmless", "on purpose"):
        assert words not in checked.text + hint.partition("gradviz:")[2]


def test_the_smooth_ranks_are_those_of_argsort(shell):
    shell.run("scores = tf.constant([[40.0, -40.0, 0.0, 80.0]])\n" + SoftRanks.example)
    assert shell.value("np.allclose(ranks, tf.argsort(tf.argsort(scores)))")


@pytest.mark.parametrize(
    ("given", "says"),
    [("session.run(output, feed), rows", "Session.run returns"), ("output, data", "placeholder")],
)
def test_an_array_in_tf_gradients_is_named(shell, given, says):
    shell.run(f"""
        v1.disable_eager_execution()
        rows, data = v1.placeholder("float32", [None, 3]), np.ones([2, 3], "float32")
        output, session, feed = tf.square(rows), v1.Session(), {{rows: data}}
        tf.gradients({given})""")
    assert says in shell.fails("%gradcheck").error
    shell.run("session.run(tf.gradients(output, rows), feed)")
    assert shell.check().ok


def test_no_patch_thaws_a_base(shell):
    shell.run("""
        with tf.GradientTape() as tape:
            loss = tf.stop_gradient(tf.matmul(x, w)) @ v
        tape.gradient(loss, [w, v])""")
    first = shell.check().first
    assert first["kind"] == "stop-gradient" and first["patch"] is None


def test_the_request_that_gave_nothing_leads(shell):
    shell.run("""
        with tf.GradientTape(persistent=True) as tape:
            partly = tf.round(w) + v
            wholly = tf.floor(v)
        tape.gradient(partly, [w, v])
        tape.gradient(wholly, [v])""")
    assert shell.check().text.startswith("✗ wholly")


def test_of_two_trips_through_numpy_the_one_that_only_samples_is_spared(shell):
    cell = """
        with tf.GradientTape() as tape:
            logs, values = [], []
            for step in range(3):
                chances = tf.nn.softmax(x[:1] @ w)
                values.append(tf.reduce_sum(x @ v))
                action = np.random.choice(3, p=np.squeeze(chances))
                logs.append(np.log(chances[0, action]))
                reward = float(action == 1)
            terms = []
            pairs = zip(logs, values)
            for log, value in pairs:
                advantage = reward - value
                terms.append(-log * advantage + advantage**2)
            loss = sum(terms)
        grads = tape.gradient(loss, [w, v])"""
    shell.run(cell)
    checked = shell.check()
    assert checked.blamed[2] == "logs.append(np.log(chances[0, action]))"
    patched = shell.value("report.findings[0].patch.code")
    assert "tnp.log(chances" in patched
    shell.run(patched)
    assert shell.check().text.startswith("✓")
