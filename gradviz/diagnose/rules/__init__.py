"""One small rule for each family of causes. Each takes a Case and yields findings."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from gradviz.diagnose.case import Case
from gradviz.diagnose.rules import (
    broadcast,
    cuts,
    disconnected,
    norms,
    placement,
    stale,
    swapped,
    untrained,
    values,
)
from gradviz.diagnosis import Finding

# Findings of one severity are shown in this order.
RULES: tuple[Callable[[Case], Iterable[Finding]], ...] = (
    cuts.find,
    values.find,
    stale.find,
    disconnected.find,
    untrained.find,
    swapped.find,
    broadcast.find,
    placement.find,
    norms.find,
)
