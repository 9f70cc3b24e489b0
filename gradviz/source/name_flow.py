"""Follows a value backwards through the user's source, to the places where it left TensorFlow."""

from __future__ import annotations

import ast
import re
import types
from collections.abc import Container, Iterator, Mapping
from itertools import chain, takewhile
from typing import NamedTuple

from gradviz.model.graph import NumpyUse
from gradviz.source import bindings, documents, syntax
from gradviz.source.documents import Document

_OF_THE_SHAPE = frozenset({"shape", "dtype", "ndim", "size", "device", "name"})
_NO_VALUES = frozenset({"len", "range", "isinstance", "type", "zeros_like", "ones_like", "shape"})
_NO_VALUES |= {"zeros", "ones", "empty", "eye"}  # Their arguments are only sizes.
_KEEPS_TENSORS = frozenset({"tensorflow", "keras", "tf_keras", "builtins", "collections", "copy"})
_KEEPS_TENSORS |= {"functools", "itertools", "random", "tqdm", "tensorflow_probability"}
_LABELS = frozenset({"self", "y_true", "labels", "label", "target", "targets", "truth"})
# Calls whose result moves in steps, or picks one of their inputs.
_CHOOSING = frozenset(
    """choice choices multinomial binomial randint argmax argmin argsort argwhere nonzero max amax
    min amin int bool round rint floor ceil sign digitize searchsorted""".split()
)
_COPYING = frozenset(
    """array asarray copy float32 float64 squeeze expand_dims reshape ravel transpose stack vstack
    hstack concatenate append tile repeat""".split()
)
_CONVERTING = ("constant", "set_weights", "set_value", "batch_set_value")  # by way of NumPy
_MOST_STEPS = 2_000

Callers = tuple[ast.AST, ...]  # the calls that led here, innermost first


class InTensorFlow(NamedTuple):
    """A tensor, made at a position, or handed in by a library."""

    at: ast.AST | None


class LeftTensorFlow(NamedTuple):
    """A value that left TensorFlow at a position."""

    at: ast.AST
    seen: bool  # a hook saw it leave
    tensor: ast.AST | None = None  # if not, where the tensor was made
    use: NumpyUse = "copy"


Provenance = frozenset[InTensorFlow | LeftTensorFlow]
_NOTHING: Provenance = frozenset()


class NameFlow:
    def __init__(
        self,
        files: list[Document],
        namespace: Mapping[str, object],
        made_ops: Container[ast.AST],
        had_exits: Container[ast.AST],
    ) -> None:
        self._files = files  # the user's, beside the cells
        self._namespace = namespace
        self._made_ops = made_ops
        self._had_exits = had_exits
        self._functions: dict[str, ast.FunctionDef | None] = {}
        self._open: set[ast.AST] = set()
        self._known: dict[tuple[ast.expr, Callers], Provenance] = {}
        self._steps = self._dead_ends = 0

    def into(self, positions: list[ast.AST], is_array: bool) -> frozenset[LeftTensorFlow]:
        """What had left TensorFlow among the operands of the innermost position."""
        self._steps = 0
        entry, callers = positions[0], tuple(positions[1:])
        parts = _operands(entry)
        value = self._union(parts, callers)
        if is_array and isinstance(entry, ast.Call) and syntax.last_name(entry.func) in _CONVERTING:
            value = _escape(value, entry)  # Unlike `tf.stack`, they copy a list of tensors.
        return frozenset(atom for atom in value if isinstance(atom, LeftTensorFlow))

    def out_of(self, function: ast.AST) -> frozenset[LeftTensorFlow]:
        self._steps = 0
        return frozenset(
            atom for atom in self._returns(function, ()) if isinstance(atom, LeftTensorFlow)
        )

    def _union(self, parts: list[ast.expr], callers: Callers) -> Provenance:
        return _NOTHING.union(*(self._value(part, callers) for part in parts))

    def _value(self, node: ast.expr, callers: Callers) -> Provenance:
        if (node, callers) in self._known:
            return self._known[node, callers]
        self._steps += 1
        if node in self._open or self._steps > _MOST_STEPS or len(self._open) > 60:
            self._dead_ends += 1
            return _NOTHING
        dead_ends = self._dead_ends
        self._open.add(node)
        try:
            value = self._evaluate(node, callers)
        finally:
            self._open.remove(node)
        if self._dead_ends == dead_ends:  # Otherwise it depends on the way that led here.
            self._known[node, callers] = value
        return value

    def _evaluate(self, node: ast.expr, callers: Callers) -> Provenance:
        if node in self._had_exits:
            return frozenset({LeftTensorFlow(node, seen=True)})
        if isinstance(node, ast.Call) and (function := self._function(node)) and len(callers) < 12:
            if returned := self._returns(function, (node, *callers)):
                return returned
        if node in self._made_ops:
            return frozenset({InTensorFlow(node)})
        if isinstance(node, ast.Attribute) and node.attr in _OF_THE_SHAPE:
            return _NOTHING
        if name := syntax.dotted(node):
            found = self._named(name, node, callers)
            if found is not None or isinstance(node, ast.Name):
                return found or _NOTHING
        if isinstance(node, ast.Call):
            if syntax.last_name(node.func) in _NO_VALUES:
                return _NOTHING
            value = self._union(_operands(node), callers)
            name, is_foreign = syntax.last_name(node.func), self._is_foreign(node.func)
            value = _escape(value, node) if is_foreign else value
            if name in _CHOOSING:
                return _used_for("choice", value)
            return _used_for("function", value) if is_foreign and name not in _COPYING else value
        value = _NOTHING if isinstance(node, ast.Lambda) else self._union(_operands(node), callers)
        return _used_for("choice", value) if isinstance(node, ast.Compare) else value

    def _returns(self, function: ast.AST, callers: Callers) -> Provenance:
        return self._union(syntax.returned(function), callers)

    def _newest_function(self, name: str) -> ast.FunctionDef | None:
        if name not in self._functions:
            defining = self._functions_near(rf"def\s+{name}\b") if name else ()
            self._functions[name] = next((f for f in defining if f.name == name), None)
        return self._functions[name]

    def _functions_near(self, pattern: str) -> Iterator[ast.FunctionDef]:
        """Newest first, in the documents that have a match."""
        for tree in documents.trees(documents.matching("def", pattern).cells_then(self._files)):
            yield from [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)][::-1]

    def _function(self, call: ast.Call) -> ast.FunctionDef | None:
        root = self._namespace.get((syntax.dotted(call.func) or "").partition(".")[0])
        is_library = isinstance(root, types.ModuleType) and self._is_installed(root)
        return None if is_library else self._newest_function(syntax.last_name(call.func))

    def _is_installed(self, module: types.ModuleType) -> bool:
        return all(module.__dict__.get("__file__") != own.file for own in self._files)

    def _is_foreign(self, callee: ast.expr) -> bool:
        """Whether it belongs to a library, such as NumPy, that takes only a tensor's values."""
        name = (syntax.dotted(callee) or "").partition(".")[0]
        root = self._namespace.get(name)
        if isinstance(root, types.ModuleType):
            package = root.__name__
        elif callable(root) and not isinstance(root, type):
            package = getattr(root, "__module__", None) or type(root).__module__
        else:
            return name in ("np", "numpy") or type(root).__module__ == "numpy"
        return package != "__main__" and package.partition(".")[0] not in _KEEPS_TENSORS

    def _named(self, name: str, use: ast.expr, callers: Callers) -> Provenance | None:
        """None if the text does not tell what the name stands for."""
        scope = syntax.scope_of(use)
        found = list(bindings.visible(name, use, self._other_scopes(name, scope)))
        own = list(takewhile(lambda binding: syntax.scope_of(binding.statement) is scope, found))
        taken = list(filter(None, map(bindings.taken_from, own)))
        value = self._union(taken, callers) | self._stored_in_array(taken, callers)
        value |= self._union([binding.value for binding in found[len(own) :] if binding.value], ())
        if own and isinstance(own[-1].statement, ast.arg) and isinstance(scope, syntax.FUNCTIONS):
            value |= self._argument(name, scope, callers)
        return value if value or any(binding.replaces for binding in found) else None

    def _other_scopes(self, name: str, own: ast.AST) -> Iterator[ast.AST]:
        """`%run` leaves a file's names behind, and an attribute may have been set in any method."""
        near = self._functions_near(re.escape(name)) if "." in name else ()
        methods = (method for method in near if self._newest_function(method.name) is method)
        word = name.rpartition(".")[2]
        files = documents.trees(file for file in self._files if bindings.may_bind(file, word))
        yield from (scope for scope in chain(files, methods) if scope is not own)

    def _stored_in_array(self, values: list[ast.expr], callers: Callers) -> Provenance:
        """In `table = np.zeros(n)`, then `table[i] = tensor`, the assignment converts."""
        if not any(isinstance(v, ast.Call) and self._is_foreign(v.func) for v in values):
            return _NOTHING
        stores = ((v, getattr(next(syntax.ancestors(v)), "targets", [None])[0]) for v in values)
        return _NOTHING.union(
            *(
                _escape(self._value(v, callers), v)
                for v, to in stores
                if isinstance(to, ast.Subscript)
            )
        )

    def _argument(self, name: str, function: syntax.Function, callers: Callers) -> Provenance:
        parameters, is_method = syntax.parameters(function), syntax.is_method(function)
        if name not in parameters:  # It is `*args` or `**kwargs`.
            return _NOTHING
        call = callers[0] if callers else None
        if not isinstance(call, ast.Call) or not _calls_directly(call, function):
            is_first = len(parameters) - is_method > 1 and name == parameters[is_method]
            return _NOTHING if is_first or name in _LABELS else frozenset({InTensorFlow(None)})
        given = list(filter(None, [syntax.passed_for(name, function, call)]))
        if any(isinstance(argument, ast.Starred) for argument in call.args):
            given += call.args
        return self._union(given, callers[1:])


def _calls_directly(call: ast.Call, function: syntax.Function) -> bool:
    """False where a library calls the function, as Keras does in `fit`."""
    called = syntax.last_name(call.func)
    own = getattr(function, "name", called)
    is_of_a_layer = syntax.is_method(function) and own in ("call", "__call__") and bool(call.args)
    return called != "fit" and (called == own or is_of_a_layer)


def _escape(value: Provenance, call: ast.expr) -> Provenance:
    return frozenset(
        LeftTensorFlow(call, False, a.at) if isinstance(a, InTensorFlow) else a for a in value
    )


def _used_for(use: NumpyUse, value: Provenance) -> Provenance:
    """Whatever is computed from a choice is still one."""
    return frozenset(
        atom._replace(use=use)
        if isinstance(atom, LeftTensorFlow) and atom.use != "choice"
        else atom
        for atom in value
    )


def _operands(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        return [*owner, *node.args, *(keyword.value for keyword in node.keywords)]
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.Return | ast.Expr):
        return [node.value] if node.value else []
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
