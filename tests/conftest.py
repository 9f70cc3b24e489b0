import pytest

from tests.shell import Shell

IMPORTS = """
import numpy as np
import tensorflow as tf
import keras
import gradviz

tf.random.set_seed(0)
"""


@pytest.fixture
def bare_shell(tmp_path):
    """A fresh shell in which nothing has run."""
    shell = Shell(tmp_path)
    yield shell
    shell.close()


@pytest.fixture
def unloaded_shell(bare_shell):
    """With the usual imports, and the extension not yet loaded."""
    bare_shell.run(IMPORTS)
    return bare_shell


@pytest.fixture
def shell(unloaded_shell):
    unloaded_shell.run("%load_ext gradviz")
    return unloaded_shell
