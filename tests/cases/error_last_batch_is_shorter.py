# /// case
# about = "Noise is drawn for a full batch, the last batch is shorter, and gradviz is loaded afterwards."
# check = ""
# wrt = "[]"
# expect = []
# cause = "op-failed"
# op = "AddV2"
# load = "last"
# fix = [["[BATCH, 3]", "tf.shape(rows)"]]
# ///
import tensorflow as tf

BATCH = 4
w = tf.Variable(tf.ones([3, 1]))


@tf.function
def step(rows):
    noise = tf.random.normal([BATCH, 3])
    with tf.GradientTape() as tape:
        noisy = rows + noise  # culprit
        loss = tf.reduce_mean(tf.square(noisy @ w))
    w.assign_sub(0.1 * tape.gradient(loss, w))


# %% raises
for rows in tf.data.Dataset.from_tensor_slices(tf.ones([10, 3])).batch(BATCH):
    step(rows)
# %% truth
grads = []
