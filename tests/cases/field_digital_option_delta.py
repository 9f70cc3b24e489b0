# /// case
# about = "The delta of a digital option is wanted from a Monte Carlo price."
# check = ""
# wrt = "[spot, volatility]"
# expect = "none"
# cause = "non-differentiable-op"
# op = "Greater"
# fix = [["tf.where(final > strike, 1.0, 0.0)", "tf.sigmoid(final - strike)"]]
# ///
import tensorflow as tf

tf.random.set_seed(0)
spot, volatility, strike = tf.constant(100.0), tf.constant(0.2), 105.0
shocks = tf.random.normal([1000])
# %%
with tf.GradientTape() as tape:
    tape.watch([spot, volatility])
    final = spot * tf.exp(volatility * shocks - volatility**2 / 2)
    payoff = tf.where(final > strike, 1.0, 0.0)  # culprit
    price = 0.97 * tf.reduce_mean(payoff)
delta, vega = tape.gradient(price, [spot, volatility])
# %% truth
grads = [delta, vega]
