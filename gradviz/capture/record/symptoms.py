"""Tells whether an error was caused by a missing gradient."""

from __future__ import annotations

import re

from gradviz.capture.record.state import recorder
from gradviz.capture.record.steps import last_step

_NONE_USED = re.compile(r"No gradients provided|NoneType|None values not supported|\(None\)")


def is_missing_gradient(error: BaseException | None) -> bool:
    """Whether the last step's gradients explain this error."""
    runs = last_step.runs if error is not None else []
    if any(run.raised and run.cell == recorder.cell for run in runs):
        return True
    return any(run.broken for run in runs) and _NONE_USED.search(str(error)) is not None
