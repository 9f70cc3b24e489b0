# /// case
# about = "Forces on atoms are the gradient of a spring energy, and the positions are watched only after their distances are taken."
# check = ""
# wrt = "[positions]"
# expect = "none"
# cause = ["not-watched", "outside-tape"]
# fix = [["    tape.watch(positions)\n", ""], ["as tape:\n", "as tape:\n    tape.watch(positions)\n"]]
# ///
import tensorflow as tf

positions = tf.constant([[0.0, 0.0, 0.0], [1.0, 0.1, 0.0], [0.2, 1.1, 0.0]])
bonds = tf.constant([[0, 1], [0, 2]])
# %% raises
with tf.GradientTape() as tape:
    ends = tf.gather(positions, bonds)  # culprit
    lengths = tf.norm(ends[:, 0] - ends[:, 1], axis=-1)
    tape.watch(positions)  # culprit
    energy = tf.reduce_sum(450.0 * (lengths - 0.96) ** 2)
slope = tape.gradient(energy, positions)
forces = -slope
# %% truth
grads = [slope]
