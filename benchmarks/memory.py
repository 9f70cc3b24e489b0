"""What a long loop that keeps every loss adds to the process."""

import contextlib
import gc

import psutil
import tensorflow as tf

import gradviz


def megabytes(is_recorded):
    x, y = tf.random.normal([16, 8]), tf.random.normal([16, 8])
    weights = [tf.Variable(tf.random.normal([8, 8], stddev=0.3)) for _ in range(3)]

    def model():
        rows = x
        for weight in weights:
            rows = tf.tanh(rows @ weight)
        return rows

    model()
    with gradviz.record() if is_recorded else contextlib.nullcontext():
        gc.collect()
        before = psutil.Process().memory_info().rss
        total, history = 0.0, []
        for _ in range(8_000):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model() - y))
            for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
                weight.assign_sub(0.001 * gradient)
            total += loss
            history.append(loss)
        grown = psutil.Process().memory_info().rss - before
        if is_recorded:
            report = gradviz.check(loss)
            assert report.ok and len(report.sources) == len(weights)
    return grown / 2**20
