"""Puts one spoilt gradient into words: a message and a fix for each reason."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from gradviz.diagnose import rewrite
from gradviz.diagnose import value_fixes as fixes
from gradviz.diagnose.case import Case, blamed_line, user_call
from gradviz.diagnose.fixes import Fix
from gradviz.diagnosis import Status
from gradviz.graph import Op
from gradviz.measured import Reason, Spoil

Words = tuple[str, str]  # the message and the fix

_DIVISIONS = ("RealDiv", "Div", "Reciprocal", "Inv", "Xdivy")
_AT_THE_EDGE = {
    **dict.fromkeys(("Sqrt", "Rsqrt"), fixes.SAFE_ROOT),
    **dict.fromkeys(("Log", "Log1p", "Xlogy"), fixes.SAFE_LOG),
    **dict.fromkeys(("Acos", "Asin", "Atanh"), fixes.SAFE_ANGLE),
    **dict.fromkeys(_DIVISIONS, fixes.SAFE_DIVISION),
    **dict.fromkeys(("Exp", "Expm1"), fixes.SAFE_EXP),
    "EuclideanNorm": fixes.SAFE_NORM,
    "Pow": fixes.SAFE_POWER,
}
# How the user's own argument is made safe, where the call is the op itself.
_GUARDS = {
    fixes.SAFE_ROOT: "tf.maximum({}, 1e-12)",
    fixes.SAFE_LOG: "tf.maximum({}, 1e-7)",
    fixes.SAFE_POWER: "tf.maximum({}, 1e-6)",
    fixes.SAFE_ANGLE: "tf.clip_by_value({}, -1.0 + 1e-6, 1.0 - 1e-6)",
    fixes.SAFE_EXP: "tf.minimum({}, 20.0)",
}
_SATURATING = ("Sigmoid", "Tanh", "Softmax", "Softplus", "Exp", "Erf", "Elu", "Selu", "LogSoftmax")
_HUGE = 1e15


def words(case: Case, spoil: Spoil) -> Words:
    op = case.graph.ops[spoil.op] if spoil.op is not None else Op("An op")
    return _BY_REASON[spoil.reason](case, spoil, op)


def number(value: float) -> str:
    if math.isnan(value):
        return "NaN"
    return f"{value + 0.0:.3g}".replace("inf", "Inf").replace("e+", "e")


def _subject(op: Op) -> str:
    call = user_call(op)
    is_operator = call.lower().strip("_") in (
        "",
        "truediv",
        "multiply",
        "subtract",
        "divide",
        "add",
    )
    return op.type if is_operator else f"{op.type}, inside {call},"


def _share(spoil: Spoil) -> str:
    if spoil.total <= 1:
        return ""
    if spoil.count == spoil.total:
        return f", in all {spoil.total:,} elements".replace("all 2 ", "both ")
    return f", in {spoil.count:,} of {spoil.total:,} elements"


def _at(spoil: Spoil, op: Op) -> str:
    shown = [number(value) for value in spoil.inputs]
    if len(shown) == 2:
        sign = "/" if op.type in _DIVISIONS else {"Pow": "**", "Mul": "*", "Sub": "-"}.get(op.type)
        return f" at {shown[0]} {sign} {shown[1]}" if sign else f" at {shown[0]} and {shown[1]}"
    if shown:
        return f" at {shown[0]}"
    largest = spoil.span[1] if spoil.span else 0.0
    return f" from inputs as large as {number(largest)}" if largest > 1e4 else ""


def _edge_fix(spoil: Spoil, op: Op) -> str:
    if spoil.other is not None and op.type not in ("Exp", "Expm1"):
        return fixes.SAFE_BRANCH.text()
    fix = _AT_THE_EDGE.get(op.type)
    is_huge = any(abs(v) > _HUGE for v in spoil.inputs or spoil.span or () if math.isfinite(v))
    if fix is fixes.SAFE_ROOT and op.site.call.endswith("norm"):
        fix = fixes.SAFE_NORM
    elif is_huge or (op.type == "Pow" and spoil.inputs[:1] > (1.0,)):
        fix = fixes.SMALLER_STEPS
    elif fix is None:
        is_masked = "Softmax" in op.type or -math.inf in spoil.inputs
        fix = fixes.FINITE_MASK if is_masked else fixes.STAY_IN_RANGE
    return fix.text(_guarded_line(op, fix))


def _guarded_line(op: Op, fix: Fix) -> str | None:
    line = blamed_line(op)
    found = rewrite._call(line)
    if not found or fix not in _GUARDS or op.type == "Log1p" or not found[1].args:
        return None
    text, call = found
    argument = call.args[0]
    if not text.partition("(")[0].lower().endswith(op.type.lower()) or not text.isascii():
        return None
    start, end = argument.col_offset, argument.end_col_offset
    return rewrite._replaced(line, text[:start] + _GUARDS[fix].format(text[start:end]) + text[end:])


def _non_finite(case: Case, spoil: Spoil, op: Op) -> Words:
    where = _at(spoil, op) + _share(spoil)
    if spoil.reason == "value":
        message = f"{_subject(op)} gives {number(spoil.result)}{where}."
    elif spoil.inputs:
        message = f"{_subject(op)} has no finite slope{where}, so its gradient is NaN or Inf."
    else:
        message = f"{_subject(op)} turns the gradient to {number(spoil.result)}{where}."
    if spoil.other is not None:
        message += (
            " A where drops those elements from the result, but not from the gradient: "
            "0 times Inf is NaN."
        )
    elif spoil.hidden:
        message += " That spoils the loss, though its gradient is finite."
    return message, _edge_fix(spoil, op)


def _half(case: Case, spoil: Spoil, op: Op) -> Words:
    what = "result" if spoil.is_forward else "gradient"
    message = (
        f"The {what} of {_subject(op).rstrip(',')} overflows{_share(spoil)}: "
        "float16 holds nothing above 65,504."
    )
    if case.is_loss_scaled and not spoil.is_forward:
        return f"{message} The LossScaleOptimizer skips such a step, and lowers its scale.", ""
    return message, fixes.WIDER_FLOAT.text()


def _data(case: Case, spoil: Spoil, op: Op) -> Words:
    first = (
        f" The first is {'' if '[' in spoil.place else 'in '}{spoil.place}." if spoil.place else ""
    )
    message = f"The data already holds {number(spoil.result)}{_share(spoil)}.{first}"
    name = spoil.place.partition("[")[0] if "[" in spoil.place else ""
    cleaned = f"{name} = np.nan_to_num({name})" if name.isidentifier() else None
    return message, fixes.CLEAN_THE_DATA.text(cleaned)


def _weights(case: Case, spoil: Spoil, op: Op) -> Words:
    message = (
        "The weights already hold NaN or Inf. An earlier step put it there, so the last step "
        "explains nothing."
    )
    if spoil.place:
        message += f" The cause is probably in the data: {spoil.place} is not a finite number."
    return message, fixes.UNTIL_NAN.text()


def _span(spoil: Spoil) -> str:
    if spoil.span is None:
        return ""
    low, high = map(number, spoil.span)
    return f" ({low})" if low == high else f" (from {low} to {high})"


def _leaky_line(op: Op) -> str | None:
    line = blamed_line(op)
    if line is None or line.span is None:
        return None
    call = line.code[slice(*line.span)]
    leaky = re.sub(r"^tf\.nn\.relu\(", "tf.nn.leaky_relu(", call)
    return None if leaky == call else rewrite._replaced(line, leaky)


def _one_unit(case: Case, spoil: Spoil, op: Op) -> Words:
    subject = _subject(op) if "Softmax" in op.type else user_call(op) or "This normalisation"
    return (
        f"{subject} runs over a single unit, so its result is the same whatever comes in, and the "
        "gradient is zero."
    ), fixes.ONE_UNIT.text()


def _flat(case: Case, spoil: Spoil, op: Op) -> Words:
    start, span = f"{_subject(op)} turns the gradient to zeros", _span(spoil)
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
            _leaky_line(op)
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
    message = f"{_subject(op)} turns the gradient to zeros: it multiplies by {_factor(case, spoil)}"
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


def _plain(message: str, fix: Fix | None = None) -> Callable[[Case, Spoil, Op], Words]:
    return lambda _, __, op: (message.format(op=_subject(op)), fix.text() if fix else "")


_BY_REASON: dict[Reason, Callable[[Case, Spoil, Op], Words]] = {
    "slope": _non_finite,
    "value": _non_finite,
    "half": _half,
    "data": _data,
    "weights": _weights,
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
    "disagrees": _wrong,
    "ignores-upstream": _wrong,
    "surrogate": _wrong,
    "unexplained": _unexplained,
}
