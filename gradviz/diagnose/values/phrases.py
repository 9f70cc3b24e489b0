"""What the messages about values have in common."""

from __future__ import annotations

import math
from collections.abc import Callable

from gradviz.diagnose.case import Case, user_call
from gradviz.graph import Op
from gradviz.measured import Spoil

Words = tuple[str, str]  # the message and the fix
Wording = Callable[[Case, Spoil, Op], Words]

_OPERATORS = ("", "add", "subtract", "multiply", "divide", "truediv")


def number(value: float) -> str:
    if math.isnan(value):
        return "NaN"
    return f"{value + 0.0:.3g}".replace("inf", "Inf").replace("e+", "e")


def subject(op: Op) -> str:
    call = user_call(op)
    return op.type if call.lower().strip("_") in _OPERATORS else f"{op.type}, inside {call},"
