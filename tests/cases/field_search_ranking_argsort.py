# /// case
# about = "A search ranker is fitted on discounted cumulative gain, with ranks from argsort."
# check = ""
# wrt = "model.trainable_variables"
# expect = "none"
# cause = "non-differentiable-op"
# op = "TopKV2"
# fix = [["tf.cast(tf.argsort(tf.argsort(-scores)), tf.float32)", "tf.reduce_sum(tf.sigmoid(scores[:, None, :] - scores[:, :, None]), -1)"]]
# ///
import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
pages, relevance = rng.normal(size=(8, 5, 3)).astype("float32"), rng.random((8, 5), "float32")
model = keras.Sequential([keras.Input((5, 3)), keras.layers.Dense(1, use_bias=False), keras.layers.Flatten()])


def negative_gain(relevance, scores):
    ranks = tf.cast(tf.argsort(tf.argsort(-scores)), tf.float32)  # culprit
    return -tf.reduce_sum(relevance / tf.math.log(ranks + 2.0), axis=-1)


model.compile("adam", negative_gain)
# %% raises
model.fit(pages, relevance, verbose=0)
# %% truth
with tf.GradientTape() as tape:
    loss = negative_gain(relevance, model(pages))
grads = tape.gradient(loss, model.trainable_variables)
