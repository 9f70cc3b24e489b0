# /// case
# about = "A physics-informed network takes the derivative in its residual after the training tape has closed."
# check = ""
# wrt = "net.trainable_variables[:3]"
# expect = "none"
# cause = "outside-tape"
# fix = [["\nslope = inner", "\n    slope = inner"], ["\nwith tape:\n", "\n"]]
# ///
import keras
import tensorflow as tf

keras.utils.set_random_seed(0)
net = keras.Sequential([keras.Input((1,)), keras.layers.Dense(8, "tanh"), keras.layers.Dense(1, use_bias=False)])
x = tf.linspace(0.0, 1.0, 16)[:, None]
optimizer = keras.optimizers.Adam()
# %% raises
with tf.GradientTape() as tape:
    with tf.GradientTape() as inner:
        inner.watch(x)
        temperature = net(x)
slope = inner.gradient(temperature, x)  # culprit
with tape:
    residual = tf.reduce_mean(tf.square(0.3 * slope + tf.sin(x)))
grads = tape.gradient(residual, net.trainable_variables)
optimizer.apply_gradients(zip(grads, net.trainable_variables))
# %% truth
grads = list(grads)
