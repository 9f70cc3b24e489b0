"""Every notebook in cases/, as written and repaired."""

from pathlib import Path

import pytest

from tests import score

CASES = Path(__file__).parent / "cases"
RUNS = [run for path in sorted(CASES.glob("*.py")) for run in score.load(path)]


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_case(run, bare_shell):
    assert bare_shell.call(score.faults, run, False) == []
