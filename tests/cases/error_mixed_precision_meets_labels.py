# /// case
# about = "A hand-written loss subtracts float32 labels from a mixed-precision model's output."
# check = ""
# wrt = "[]"
# expect = []
# cause = "dtype-mismatch"
# op = "Sub"
# fix = [["guess - labels", "tf.cast(guess, tf.float32) - labels"]]
# ///
import keras
import tensorflow as tf

keras.mixed_precision.set_global_policy("mixed_float16")
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
rows, labels = tf.random.normal([4, 3]), tf.ones([4, 1])
# %% raises
with tf.GradientTape() as tape:
    guess = model(rows)
    loss = tf.reduce_mean(tf.square(guess - labels))  # culprit
grads = tape.gradient(loss, model.trainable_variables)
# %% truth
grads = []
