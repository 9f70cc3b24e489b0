"""The scorer applies the patches to every case, and runs it again."""

import subprocess
import sys

import pytest

from tests.examples import ROOT


def score(*arguments):
    command = [sys.executable, "tests/warm_score.py", "--repair", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_over_a_third_of_the_cases_are_repaired():
    result = score("--need", "0.35", "--jobs", "2", "tests/cases")
    assert result.returncode == 0, result.stdout
