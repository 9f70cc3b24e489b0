"""The one line under a cell that fails, or warns, for want of a gradient."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from gradviz import api
from gradviz.capture import switch
from gradviz.render.text import hint


class Hints:
    def __init__(self) -> None:
        self._given: set[Hashable] = set()

    def after_cell(self, error: BaseException | None, namespace: dict[str, Any]) -> str | None:
        if not switch.has_hooks():
            return None
        from gradviz.capture.record import optimizers, symptoms

        if not (optimizers.take_warning() | symptoms.is_missing_gradient(error)):
            return None
        try:
            report = api.run_check(namespace)
        except Exception:  # nobody asked for this check, so it must not add to their troubles
            return None
        if report.ok:
            return None
        first = report.findings[0]
        cause = (first.kind, first.op_type, first.source and first.source.code, first.message)
        if cause in self._given:
            return None
        self._given.add(cause)
        return hint(report._diagnosis)
