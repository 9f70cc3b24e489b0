# /// case
# about = "A phase mask is tuned so that the brightness of its far field has a wanted histogram."
# check = ""
# wrt = "[phase]"
# expect = "none"
# cause = "no-gradient-registered"
# op = "HistogramFixedWidth"
# fix = [["tf.histogram_fixed_width(brightness, [0.0, 4.0], nbins=8)", "tf.reduce_sum(tf.exp(-((brightness[..., None] - tf.linspace(0.0, 4.0, 8)) ** 2)), [0, 1])"]]
# ///
import tensorflow as tf

tf.random.set_seed(0)
phase = tf.Variable(tf.random.uniform([8, 8], 0, 6.28), name="phase")
# %%
with tf.GradientTape() as tape:
    field = tf.signal.fft2d(tf.exp(tf.complex(0.0, phase)))
    brightness = tf.abs(field) ** 2 / 64
    counts = tf.histogram_fixed_width(brightness, [0.0, 4.0], nbins=8)  # culprit
    loss = tf.reduce_mean(tf.square(tf.cast(counts, tf.float32) - 8.0))
grads = tape.gradient(loss, [phase])
# %% truth
grads = list(grads)
