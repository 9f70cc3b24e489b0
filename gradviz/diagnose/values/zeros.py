"""Words for gradients that are all zeros."""

from __future__ import annotations

from gradviz.diagnose import rewrite
from gradviz.diagnose.case import Case, blamed_line, user_call
from gradviz.diagnose.fixes import Fix
from gradviz.diagnose.values import fixes
from gradviz.diagnose.values.phrases import Wording, Words, number, subject
from gradviz.graph import Op
from gradviz.measured import Reason, Spoil

_SATURATING = ("Sigmoid", "Tanh", "Softmax", "Softplus", "Exp", "Erf", "Elu", "Selu", "LogSoftmax")


def _span(spoil: Spoil) -> str:
    if spoil.span is None:
        return ""
    low, high = map(number, spoil.span)
    return f" ({low})" if low == high else f" (from {low} to {high})"


def _one_unit(case: Case, spoil: Spoil, op: Op) -> Words:
    what = subject(op) if "Softmax" in op.type else user_call(op) or "This normalisation"
    return (
        f"{what} runs over a single unit, so its result is the same whatever comes in, and the "
        "gradient is zero."
    ), fixes.ONE_UNIT.text()


def _flat(case: Case, spoil: Spoil, op: Op) -> Words:
    start, span = f"{subject(op)} turns the gradient to zeros", _span(spoil)
    every = (
        f"all {spoil.total:,} of its inputs{span} are" if spoil.total > 1 else f"its input{span} is"
    )
    if op.type in ("CustomGradient", "EagerPyFunc"):
        fix = fixes.ONLY_TF_OPS if op.type == "EagerPyFunc" else fixes.CORRECT_THE_GRADIENT
        return "This function's own gradient returns only zeros.", fix.text()
    if spoil.span == (0.0, 0.0):
        return (
            f"{start}: it has no slope at 0, and {every.replace(span, '')} 0.",
            fixes.RANDOM_START.text(),
        )
    if op.type == "Relu" or (op.type == "Relu6" and spoil.span and spoil.span[1] <= 0):
        return f"{start}: {every} below zero, where it is flat.", fixes.LEAKY_UNIT.text(
            rewrite.leaky(blamed_line(op))
        )
    if op.type == "Prod" and spoil.span and spoil.span[0] > 0:
        return f"{start}: the product is so small that it underflows.", fixes.SUM_OF_LOGS.text()
    if op.type in ("Minimum", "Maximum", "ClipByValue") and "crossentropy" in user_call(op).lower():
        message = f"{start}: every probability is so close to 0 or 1 that it is clipped."
        return message, fixes.UNSATURATE.text()
    if op.type in ("Minimum", "Maximum", "ClipByValue", "Relu6"):
        limit = f"the limit of {number(spoil.inputs[0])}" if len(spoil.inputs) == 1 else "its limit"
        return f"{start}: {every} beyond {limit}, where it is flat.", fixes.SOFT_CLIP.text()
    if op.type.startswith("Select"):
        return f"{start}: its condition never picks this side.", fixes.CHECK_THE_CONDITION.text()
    if op.type in _SATURATING:
        return f"{start}: it is saturated, as {every} too far out.", fixes.UNSATURATE.text()
    return f"{start}: it is flat at these inputs{span}.", ""


def _factor(case: Case, spoil: Spoil) -> str:
    if spoil.other is None:
        return "a factor"
    op = case.graph.ops[spoil.other]
    return case.name_of(spoil.other) if op.role == "variable" else "a factor"


def _zero_factor(case: Case, spoil: Spoil, op: Op) -> Words:
    message = f"{subject(op)} turns the gradient to zeros: it multiplies by {_factor(case, spoil)}"
    if spoil.reason == "zero-weights":
        return (
            f"{message}, which is all zeros and gets no gradient either.",
            fixes.RANDOM_START.text(),
        )
    if spoil.reason == "zero-switch":
        return f"{message}, which is zero for now.", ""
    return f"{message} that is zero everywhere.", fixes.CHECK_THE_FACTOR.text()


def _waits(case: Case, spoil: Spoil, op: Op) -> Words:
    probably = "probably " if spoil.op is None else ""
    return (
        f"These gradients are {probably}zero only because {_factor(case, spoil)} starts at zero. "
        "They will come once it has moved, as in LoRA's first step."
    ), ""


def _plain(message: str, fix: Fix | None = None) -> Wording:
    return lambda _, __, op: (message.format(op=subject(op)), fix.text() if fix else "")


BY_REASON: dict[Reason, Wording] = {
    "flat": _flat,
    "one-unit": _one_unit,
    "underflow": _plain(
        "{op} turns the gradient to zeros: it is too small for this dtype, and underflows.",
        fixes.SCALE_THE_LOSS,
    ),
    "zero-factor": _zero_factor,
    "zero-weights": _zero_factor,
    "zero-switch": _zero_factor,
    "cancels": _plain(
        "{op} takes away all that its input adds, so the gradient cancels to zeros.",
        fixes.CHECK_THE_AXIS,
    ),
    "unused": _plain(
        "{op} leaves out the part that these sources feed, so they get zeros.",
        fixes.CHECK_THE_SLICE,
    ),
    "not-chosen": _plain(
        "These gradients are zero because this batch did not take their branch or pick their "
        "rows. That is harmless if other batches do."
    ),
    "satisfied": _plain(
        "These gradients are zero because this term of the loss is already zero: {op} finds "
        "nothing to improve in this batch."
    ),
    "waits": _waits,
    "by-chance": _plain(
        "These gradients are zero in this step only: {op} multiplies by a random mask or "
        "an initial state that is zero."
    ),
    "redundant": _plain(
        "These gradients add up to zero, as they do for a bias before a normalisation or a softmax."
    ),
}
