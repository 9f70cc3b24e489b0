# /// case
# about = "A speech recogniser is trained on the edit distance of its decoded text."
# check = ""
# wrt = "model.trainable_variables"
# expect = "none"
# cause = "non-differentiable-op"
# op = "CTCGreedyDecoder"
# fix = [["tf.edit_distance(decoded[0], text)", "tf.nn.ctc_loss(tf.cast(text, tf.int32), logits, None, lengths, blank_index=-1)"]]
# ///
import keras
import tensorflow as tf

keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((12, 6)), keras.layers.Conv1D(5, 3, padding="same")])
audio, lengths = tf.random.normal([2, 12, 6]), tf.constant([12, 12])
text = tf.sparse.from_dense(tf.constant([[1, 2, 3], [2, 1, 0]], tf.int64))
optimizer = keras.optimizers.Adam()


@tf.function
def train_step():
    with tf.GradientTape() as tape:
        logits = tf.transpose(model(audio), [1, 0, 2])
        decoded, _ = tf.nn.ctc_greedy_decoder(logits, lengths)  # culprit
        loss = tf.reduce_mean(tf.edit_distance(decoded[0], text))
    grads = tape.gradient(loss, model.trainable_variables)
    if apply:
        optimizer.apply_gradients(zip(grads, model.trainable_variables))
    return grads


# %% raises
apply = True
train_step()
# %% truth
apply = False
grads = train_step.python_function()
