"""Explains the last TensorFlow error."""

from __future__ import annotations

from typing import Any

from gradviz.diagnose.failure import diagnose_crash
from gradviz.diagnosis import Status
from gradviz.report import Report


def of_last_error(namespace: dict[str, Any]) -> Report | None:
    """None if there is none, or a gradient has been asked for since."""
    from gradviz.capture.failure import latest

    graph = latest.graph()
    if graph is None:
        return None
    # The loss was never computed, so asking for any gradient of it would raise.
    return Report(diagnose_crash(graph), lambda _: Status.ERROR)
