"""Observes TensorFlow. Importing this package, or `switch`, does not import TensorFlow."""
