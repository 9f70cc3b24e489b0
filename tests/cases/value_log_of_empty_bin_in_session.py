# /// case
# about = "A TF1 graph takes the logarithm of expected counts, and one fed exposure is zero."
# check = "loss --numeric"
# wrt = "[rate, level]"
# expect = ["non-finite", "flows"]
# cause = "non-finite-gradient"
# op = "Log"
# fix = [["tf.math.log(expected)", "tf.math.log(expected + 1e-6)"]]
# ///
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
exposure, counts = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.float32, [None])
rate, level = tf.Variable(1.5, name="rate"), tf.Variable(0.2, name="level")
expected = rate * exposure
loss = tf.reduce_mean(expected - counts * tf.math.log(expected)) + tf.square(level)  # culprit
gradients = tf.gradients(loss, [rate, level])
# %%
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    grads = session.run(gradients, {exposure: [2.0, 0.0, 1.0], counts: [3.0, 0.0, 1.0]})
# %% truth
