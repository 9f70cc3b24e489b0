# /// case
# about = "Leaky integrate-and-fire neurons run for twenty steps, and only the readout learns."
# check = ""
# wrt = "[synapses, readout]"
# expect = ["zero", "flows"]
# cause = ["zero-gradient", "non-differentiable-op"]
# op = "Sign"
# fix = [["tf.nn.relu(tf.sign(voltage - 1.0))", "tf.sigmoid(5.0 * (voltage - 1.0))"]]
# ///
import tensorflow as tf

tf.random.set_seed(0)
synapses = tf.Variable(tf.random.normal([5, 8]), name="synapses")
readout = tf.Variable(tf.random.normal([8, 2]), name="readout")
currents, labels = tf.random.uniform([20, 4, 5]), tf.constant([0, 1, 1, 0])
# %%
with tf.GradientTape() as tape:
    voltage, rate = tf.zeros([4, 8]), 0.0
    for current in currents:
        voltage = 0.9 * voltage + current @ synapses
        spikes = tf.nn.relu(tf.sign(voltage - 1.0))  # culprit
        voltage -= spikes
        rate += spikes / 20
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, rate @ readout))
grads = tape.gradient(loss, [synapses, readout])
# %% truth
grads = list(grads)
