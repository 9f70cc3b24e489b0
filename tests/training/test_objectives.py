"""GANs, VAEs and policy gradients get what can be known, and healthy ones get no error."""

import pytest

pytestmark = pytest.mark.slow

PLAYERS = """
rng = np.random.default_rng(0)
points = ({points}).astype("float32")
L = keras.layers
maker = keras.Sequential([keras.Input([2]), L.Dense(8, "tanh"), L.Dense(2, "{last}")])
judge = keras.Sequential([keras.Input([2]), L.Dense(16, "tanh"), L.Dense(1)])
for_maker, for_judge = keras.optimizers.Adam({rate}, 0.5), keras.optimizers.Adam(0.03, 0.5)
"""
GAN = """
@tf.function
def step(real):
    with tf.GradientTape() as one, tf.GradientTape() as other:
        on_fake = judge(maker({noise}))
        maker_loss = tf.reduce_mean({loss})
        judge_loss = tf.reduce_mean(tf.nn.softplus(on_fake) + tf.nn.softplus(-judge(real)))
    for_maker.apply(one.gradient(maker_loss, maker.weights), maker.weights)
    for_judge.apply(other.gradient(judge_loss, judge.weights), judge.weights)

for _ in range(250):
    step(points[rng.integers(512, size=32)])
"""
UNIT, FAR = "rng.uniform(-0.9, 0.9, (512, 2))", "rng.normal(9, 1, (512, 2))"
SOUND, NOISE = "tf.nn.softplus(-on_fake)", "tf.random.normal([32, 2])"


def gan(shell, points=UNIT, last="tanh", rate=0.01, loss=SOUND, noise=NOISE):
    shell.run(PLAYERS.format(points=points, last=last, rate=rate))
    shell.run(GAN.format(loss=loss, noise=noise))
    return shell.check()


def words(report):
    return " ".join(report.text.split())


def test_a_healthy_gan_gets_both_losses_and_both_ranges(shell):
    report = gan(shell)
    assert report.ok and not report.findings
    assert "the discriminator's loss went from 1." in words(report)
    assert "and real ones from -0." in words(report)


def test_a_generator_that_cannot_reach_the_data_is_patched(shell):
    report = gan(shell, last="sigmoid")
    assert report.text.startswith("✗ The generator cannot reach the real data")
    assert 'L.Dense(2, "tanh")' in report.first["patch"]["edits"][0]["new"]


def test_the_advice_to_scale_real_data_brings_it_into_reach(shell):
    report = gan(shell, points="rng.uniform(0, 255, (512, 2))")
    assert report.first["source"]["code"].startswith("points = ")
    shell.run(report.first["fix"].splitlines()[-1])
    assert shell.value("float(points.min()), float(points.max())") == (-1, 1)


def test_real_rows_are_told_from_generated_ones_in_a_mixed_batch(shell):
    shell.run(PLAYERS.format(points="rng.uniform(0, 255, (512, 2))", last="tanh", rate=0.01))
    shell.run("""
        labels = np.repeat([[1.0], [0.0]], 16, axis=0).astype("float32")
        for _ in range(12):
            mixed = np.concatenate([points[rng.integers(512, size=16)], maker(rng.normal(size=(16, 2)))])
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, judge(mixed)))
            for_judge.apply(tape.gradient(loss, judge.weights), judge.weights)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.nn.softplus(-judge(maker(tf.random.normal([16, 2])))))
            for_maker.apply(tape.gradient(loss, maker.weights), maker.weights)
    """)
    assert shell.check().text.startswith("✗ The generator cannot reach the real data")


@pytest.mark.parametrize(
    ("loss", "severity", "said"),
    [
        ("-tf.nn.softplus(on_fake)", "error", "the generator's loss gives no gradient"),
        ("tf.nn.softplus(on_fake)", "error", "trained to help the discriminator"),
        (SOUND, "warning", "tells real from generated data every time"),
    ],
    ids=["minimax", "wrong label", "sound"],
)
def test_a_saturated_discriminator(shell, loss, severity, said):
    report = gan(shell, points=FAR, last="linear", rate=1e-4, loss=loss)
    assert (report.first["kind"], report.first["severity"]) == ("saturated-discriminator", severity)
    assert said in words(report)


def test_a_generator_with_one_sample_is_warned_of(shell):
    report = gan(shell, noise="tf.ones([32, 2]) + 1e-4 * tf.random.normal([32, 2])")
    assert report.ok and "mode-collapse" in [finding["kind"] for finding in report.findings]


VAE = """
rng = np.random.default_rng(0)
x = (1 / (1 + np.exp(-2 * rng.normal(size=(512, 2)) @ rng.normal(size=(2, 32))))).astype("float32")
L = keras.layers
encoder = keras.Sequential([keras.Input([32]), L.Dense(4)])
decoder = keras.Sequential([keras.Input([2]), L.Dense(32, "sigmoid")])
weights, optimizer = encoder.weights + decoder.weights, keras.optimizers.Adam(0.02)

@tf.function
def step(x):
    with tf.GradientTape() as tape:
        mu, lv = tf.split(encoder(x), 2, axis=1)
        guess = decoder(mu + tf.exp(lv / 2) * tf.random.normal(tf.shape(mu)))
        rec = tf.reduce_mean(keras.losses.binary_crossentropy(x, guess))
        kl = tf.reduce_mean(tf.reduce_sum(-0.5 * (1 + lv - tf.square(mu) - tf.exp(lv)), 1))
        loss = rec + kl
    optimizer.apply(tape.gradient(loss, weights), weights)
    return kl

for _ in range(300):
    last = step(x[rng.integers(512, size=64)])
"""


def test_a_collapsed_latent_is_named_with_the_terms_as_written(shell):
    shell.run(VAE)
    report = shell.check()
    assert report.text.startswith("✗ The latent code has collapsed")
    table = report.text.partition("share of gradient\n")[2].partition("\n\n")[0]
    values = {row.split()[0]: float(row.split()[1]) for row in table.splitlines()}
    assert list(values) == ["rec", "kl"]
    assert values["kl"] == pytest.approx(shell.value("float(last)"), abs=0.02)
    (edit,) = report.first["patch"]["edits"]
    assert edit["new"].strip() == "loss = rec + 0.03 * kl"
    shell.run(VAE.replace(edit["old"], edit["new"]))
    repaired = shell.check()
    assert repaired.text.startswith("✓") and "latent" not in repaired.text
    assert "2 of the 2 latent dimensions" in shell.value("' '.join(report.to_dict()['details'])")


POLICY = """
rng = np.random.default_rng(0)
w = tf.Variable(tf.zeros([3, 3]), name="w")
for _ in range(40):
    context = rng.integers(3, size=32)
    states = np.eye(3, dtype="float32")[context]
    actions = tf.random.categorical(states @ w, 1)[:, 0].numpy()
    rewards = ({rewards}).astype("float32")
    with tf.GradientTape() as tape:
        taken = tf.reduce_sum(tf.nn.log_softmax(states @ w) * tf.one_hot(actions, 3), axis=1)
        loss = {sign}tf.reduce_mean(taken * rewards)
    w.{update}(tape.gradient(loss, w))
"""


def policy(shell, sign="-", rewards="actions == context", update="assign_sub"):
    shell.run(POLICY.format(sign=sign, rewards=rewards, update=update))
    return shell.check()


@pytest.mark.parametrize(("sign", "update"), [("-", "assign_sub"), ("", "assign_add")])
def test_a_policy_that_learns_gets_its_rewards_and_entropy(shell, sign, update):
    report = policy(shell, sign, update=update)
    assert report.ok and not report.findings
    assert "The mean of `rewards` went from 0." in words(report)
    assert "entropy went from 100% to" in words(report)


def test_a_policy_with_the_wrong_sign_is_patched(shell):
    report = policy(shell, sign="")
    assert report.text.startswith("✗ The policy's loss has the wrong sign")
    assert "loss = -tf.reduce_mean(taken * rewards)" in report.first["patch"]["edits"][0]["new"]


def test_a_reward_that_never_differs_is_warned_of(shell):
    assert policy(shell, rewards="np.ones(32)").first["kind"] == "constant-reward"


ROWS = """
x = np.random.default_rng(0).normal(size=(40, 32, 3)).astype("float32")
y = 2 * x[..., :1] - x[..., 1:2]
"""


@pytest.mark.slow
@pytest.mark.parametrize("decorator", ["", "@tf.function"], ids=["eager", "traced"])
def test_two_optimizers_for_one_loss_are_no_gan(shell, decorator):
    shell.run(ROWS)
    shell.run(f"""
        encoder = keras.Sequential([keras.Input([3]), keras.layers.Dense(16, "relu")])
        decoder = keras.Sequential([keras.Input([16]), keras.layers.Dense(1)])
        optimizers = [keras.optimizers.Adam(0.02) for _ in range(2)]
        {decorator}
        def step(inputs, targets):
            with tf.GradientTape(persistent=True) as tape:
                loss = tf.reduce_mean((decoder(encoder(inputs)) - targets) ** 2)
            for optimizer, part in zip(optimizers, (encoder, decoder)):
                optimizer.apply(tape.gradient(loss, part.trainable_weights), part.trainable_weights)
            return loss
        for batch in zip(x, y):
            step(*batch)
    """)
    checked = shell.check()
    assert checked.ok and "taken in several calls" in checked.text
    assert "GAN" not in checked.text and "discriminator" not in checked.text


@pytest.mark.slow
def test_a_traced_step_with_a_custom_gradient_and_a_penalty_is_judged(shell):
    shell.run(ROWS)
    shell.run("""
        @tf.custom_gradient
        def doubled(t):
            return 2 * t, lambda upstream: 2 * upstream
        w = tf.Variable([[0.1], [0.2], [0.0]])
        @tf.function
        def step(inputs, targets):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((doubled(inputs @ w) - targets) ** 2) + 1e-4 * tf.nn.l2_loss(w)
            w.assign_sub(0.05 * tape.gradient(loss, w))
            return loss
        for batch in zip(x, y):
            step(*batch)
    """)
    assert shell.check().text.startswith("✓ The run learns")
