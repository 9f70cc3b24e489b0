# /// case
# about = "Inverse kinematics of a two-joint arm, with one cosine and sine taken from the math module."
# check = ""
# wrt = "[shoulder, elbow]"
# expect = ["flows", "none"]
# cause = "left-tensorflow"
# fix = [["math.cos(", "tf.cos("], ["math.sin(", "tf.sin("]]
# ///
import math

import tensorflow as tf

shoulder, elbow = tf.Variable(0.3, name="shoulder"), tf.Variable(0.5, name="elbow")


def hand():
    upper = tf.stack([tf.cos(shoulder), tf.sin(shoulder)])
    angle = shoulder + elbow
    lower = tf.stack([math.cos(angle), math.sin(angle)])  # culprit
    return upper + 0.8 * lower


# %% raises
with tf.GradientTape() as tape:
    miss = tf.norm(hand() - [0.5, 1.2])
grads = tape.gradient(miss, [shoulder, elbow])
for joint, grad in zip([shoulder, elbow], grads):
    joint.assign_sub(0.1 * grad)
# %% truth
grads = list(grads)
