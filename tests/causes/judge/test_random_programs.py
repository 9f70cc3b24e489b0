"""On random programs, gradviz never crashes, and predicts exactly what TensorFlow returns.

`python -m tests.causes.judge.trial FIRST COUNT` runs any number of them.
"""

import pytest

from tests.causes.judge import trial

IN_ONE_PROCESS = 12


@pytest.mark.slow
def test_an_op_with_no_gradient_behind_a_numpy_function_raises_nothing(bare_shell):
    assert bare_shell.call(trial.complaints, 20164) == []


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(6))
def test_statuses_are_tensorflows(bare_shell, batch):
    for seed in range(batch * IN_ONE_PROCESS, (batch + 1) * IN_ONE_PROCESS):
        found = bare_shell.call(trial.complaints, seed)
        assert not found, "\n".join(found)
