# /// case
# about = "Residuals silently broadcast to a square, which fails only when they are reshaped."
# check = ""
# wrt = "[]"
# expect = []
# cause = "op-failed"
# op = "Reshape"
# fix = [["rows @ w - labels", "tf.squeeze(rows @ w, -1) - labels"]]
# ///
import tensorflow as tf

w = tf.Variable(tf.ones([3, 1]))
rows, labels = tf.random.normal([6, 3]), tf.range(6.0)
# %% raises
with tf.GradientTape() as tape:
    residuals = rows @ w - labels
    by_sensor = tf.reshape(residuals, [2, 3])  # culprit
    loss = tf.reduce_mean(tf.square(by_sensor))
grads = tape.gradient(loss, [w])
# %% truth
grads = []
