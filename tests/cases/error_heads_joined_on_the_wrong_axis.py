# /// case
# about = "A subclassed model joins two heads of different widths along the batch."
# check = ""
# wrt = "[]"
# expect = []
# cause = "op-failed"
# op = "ConcatV2"
# fix = [["axis=0", "axis=1"]]
# ///
import keras
import numpy as np
import tensorflow as tf


class TwoHeads(keras.Model):
    def __init__(self):
        super().__init__()
        self.box = keras.layers.Dense(4)
        self.score = keras.layers.Dense(1)

    def call(self, x):
        return tf.concat([self.box(x), self.score(x)], axis=0)  # culprit


model = TwoHeads()
model.compile("sgd", "mse")
# %% raises
model.fit(np.random.rand(8, 3), np.random.rand(8, 5), verbose=0)
# %% truth
grads = []
