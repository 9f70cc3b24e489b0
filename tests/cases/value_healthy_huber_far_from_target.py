# /// case
# about = "Every error lies on the linear side of a hand-written Huber loss, so its square side is flat."
# check = "loss --numeric"
# wrt = "[slope]"
# expect = "flows"
# cause = "healthy"
# ///
import tensorflow as tf

x, y = tf.constant([1.0, 2.0, 3.0]), tf.constant([20.0, 41.0, 59.0])
slope = tf.Variable(0.5, name="slope")
# %%
with tf.GradientTape() as tape:
    error = tf.abs(slope * x - y)
    near = tf.minimum(error, 1.0)
    loss = tf.reduce_mean(0.5 * near**2 + (error - near))
grads = tape.gradient(loss, [slope])
# %% truth
