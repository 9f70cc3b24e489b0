# /// case
# about = "The rates of an SIR epidemic are fitted to case counts, and each day's count is written into a NumPy array."
# check = ""
# wrt = "[contact, recovery]"
# expect = "none"
# cause = "left-tensorflow"
# fix = [["curve = np.zeros(10, \"float32\")", "curve = [None] * 10"]]
# ///
import keras
import numpy as np
import tensorflow as tf

contact, recovery = tf.Variable(0.4, name="contact"), tf.Variable(0.1, name="recovery")
reported = np.linspace(0.01, 0.1, 10, dtype="float32")


def simulate():
    healthy, ill = 0.99, 0.01
    curve = np.zeros(10, "float32")
    for day in range(10):
        caught = contact * healthy * ill
        healthy, ill = healthy - caught, ill + caught - recovery * ill
        curve[day] = ill  # culprit
    return tf.convert_to_tensor(curve)  # culprit


# %% raises
with tf.GradientTape() as tape:
    misfit = tf.reduce_sum((simulate() - reported) ** 2)
grads = tape.gradient(misfit, [contact, recovery])
keras.optimizers.Adam().apply_gradients(zip(grads, [contact, recovery]))
# %% truth
grads = list(grads)
