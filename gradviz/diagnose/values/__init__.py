"""Puts one spoilt gradient into words: a message and a fix for each reason."""

from __future__ import annotations

from gradviz.diagnose.case import Case
from gradviz.diagnose.values import fixes, non_finite, zeros
from gradviz.diagnose.values.phrases import Wording, Words, number
from gradviz.diagnosis import Status
from gradviz.graph import Op
from gradviz.measured import Reason, Spoil


def words(case: Case, spoil: Spoil) -> Words:
    op = case.graph.ops[spoil.op] if spoil.op is not None else Op("An op")
    return _BY_REASON[spoil.reason](case, spoil, op)


def _wrong(case: Case, spoil: Spoil, op: Op) -> Words:
    is_python = op.type == "EagerPyFunc"
    what = "The gradient of this py_function" if is_python else "This custom gradient"
    if op.type not in ("EagerPyFunc", "CustomGradient"):
        what = f"The gradient that you registered for {op.type}"
    if spoil.reason == "surrogate":
        return f"{what} is not the true derivative. That is probably meant, as a surrogate.", ""
    message = (
        f"{what} is wrong: it gives {number(spoil.result)} where finite differences give "
        f"{number(spoil.expected)}."
    )
    if spoil.reason == "ignores-upstream":
        return (
            f"{message} It does not scale with the gradient that comes in.",
            fixes.USE_UPSTREAM.text(),
        )
    if is_python:
        return f"{message} A part of it probably goes through NumPy.", fixes.ONLY_TF_OPS.text()
    return message, fixes.CORRECT_THE_GRADIENT.text()


def _unexplained(case: Case, spoil: Spoil, op: Op) -> Words:
    what = "only zeros" if spoil.status is Status.ZERO else "NaN or Inf"
    message = f"TensorFlow returned {what} for these gradients."
    if spoil.hidden:
        message = f"The loss is {number(spoil.result)}."
    if not case.measured.numeric:
        return message, "Find the op that does it:\n%gradcheck --numeric"
    if case.measured.obstacle:
        return (
            message,
            "Let gradviz run the step itself:\n%gradcheck lambda: loss_fn(x, y) --numeric",
        )
    return f"{message} A replay of the step did not, so it hangs on a draw or a weight of then.", ""


_BY_REASON: dict[Reason, Wording] = {
    **non_finite.BY_REASON,
    **zeros.BY_REASON,
    "disagrees": _wrong,
    "ignores-upstream": _wrong,
    "surrogate": _wrong,
    "unexplained": _unexplained,
}
