# /// case
# about = "A hand-written swish forgets a term of its derivative, and is trained with fit."
# check = "--numeric"
# wrt = "model.trainable_variables"
# expect = ["wrong", "wrong", "flows", "flows"]
# cause = "wrong-gradient"
# fix = [["upstream * gate", "upstream * (gate + z * gate * (1 - gate))"]]
# ///
import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
x = np.random.normal(size=(16, 3)).astype("float32")
y = x[:, :1] * x[:, 1:2]


@tf.custom_gradient
def swish(z):
    gate = tf.sigmoid(z)
    return z * gate, lambda upstream: upstream * gate


class Swish(keras.layers.Layer):
    def call(self, z):
        return swish(z)  # culprit


# %%
model = keras.Sequential([keras.Input([3]), keras.layers.Dense(4), Swish(), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(x, y, batch_size=8, verbose=0)
# %% truth
with tf.GradientTape(persistent=True) as tape:
    first, _, last = model.layers
    written = tf.reduce_mean(tf.square(model(x) - y))
    true = tf.reduce_mean(tf.square(last(tf.nn.silu(first(x))) - y))
pairs = zip(*(tape.gradient(value, model.trainable_variables) for value in (written, true)))
grads = [ours if np.allclose(ours, theirs, atol=1e-5) else "wrong" for ours, theirs in pairs]
