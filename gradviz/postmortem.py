"""Explains the last TensorFlow error."""

from typing import Any

from gradviz.report import Report


def of_last_error(namespace: dict[str, Any]) -> Report | None:
    return None
