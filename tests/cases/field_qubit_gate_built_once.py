# /// case
# about = "A variational quantum circuit builds its rotation gate once, above the training loop."
# check = ""
# wrt = "[angle]"
# expect = "none"
# cause = "outside-tape"
# fix = [["gate @ ground", "rotation(angle) @ ground"]]
# ///
import tensorflow as tf

angle = tf.Variable(0.4, name="angle")
ground = tf.constant([[1], [0]], tf.complex64)
pauli_z = tf.constant([[1, 0], [0, -1]], tf.complex64)


def rotation(theta):
    c, s = tf.cos(theta / 2), tf.sin(theta / 2)  # culprit
    return tf.cast(tf.stack([[c, -s], [s, c]]), tf.complex64)


gate = rotation(angle)  # culprit
# %% raises
for _ in range(3):
    with tf.GradientTape() as tape:
        state = gate @ ground
        energy = tf.math.real(tf.linalg.adjoint(state) @ pauli_z @ state)[0, 0]
    grad = tape.gradient(energy, angle)
    angle.assign_sub(0.1 * grad)
# %% truth
grads = [grad]
