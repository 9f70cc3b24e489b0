"""Finds the names that the user knows their tensors and variables by."""

from __future__ import annotations

import ast
import re
from typing import Any

from tensorflow.python.framework import ops
from tensorflow.python.ops import variables

from gradviz.capture.read import code
from gradviz.capture.read.builder import Lookup
from gradviz.graph import Frame, Site, Tensor

_ASKING = frozenset(
    {"gradient", "gradients", "jacobian", "batch_jacobian", "minimize", "compute_gradients"}
)


def is_anonymous(name: str) -> bool:
    return re.fullmatch(r"(.*/)?(Variable|Placeholder|Const)(_\d+)?|", name) is not None


def asking_calls(nodes: Any) -> list[ast.Call]:
    calls = (node for node in nodes if isinstance(node, ast.Call))
    return [call for call in calls if code.last_name(call.func) in _ASKING and call.args]


def request_arguments(site: Site) -> tuple[str | None, list[str]]:
    """The loss and the sources as they are written in the call that asked for the gradient."""
    statement = _statement(site.frames[0]) if site.frames else None
    calls = asking_calls(code.header(statement)) if statement else []
    if not calls:
        return None, []
    loss, *rest = calls[0].args
    written = getattr(rest[0], "elts", [rest[0]]) if rest else []
    text = ast.unparse(loss)
    return text if len(text) <= 40 else None, [ast.unparse(source) for source in written]


def assigned_name(site: Site) -> str | None:
    """`slope`, for something that was made by `slope = tf.Variable(...)`."""
    statement = _statement(site.frames[0]) if site.frames else None
    if isinstance(statement, ast.Assign) and (name := code.dotted(statement.targets[0])):
        return name.removeprefix("self.") if site.call.startswith("Variable") else None
    return None


def python_names(namespace: dict[str, Any], lookup: Lookup) -> dict[Tensor, str]:
    names: dict[Tensor, str] = {}
    kinds = (ops.EagerTensor, ops.SymbolicTensor, variables.Variable)
    for name, value in list(namespace.items()):
        if issubclass(type(value), kinds) and not name.startswith("_"):
            for tensor in lookup.tensors_of(value):
                if tensor is not None:
                    names.setdefault(tensor, name)
    return names


def _statement(frame: Frame) -> ast.stmt | None:
    return code.statement_at(frame.file, frame.line)
