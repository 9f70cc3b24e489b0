"""What both recording and reading need to know about TensorFlow's graphs and functions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tensorflow.python.framework import function_def_to_graph

CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
BRANCHES = frozenset({"If", "StatelessIf", "Case", "StatelessCase"})
LOOPS = frozenset({"While", "StatelessWhile"})
# Ops that hand on the variable that they were given.
FORWARDERS = frozenset({"Identity", "Switch", "RefSwitch", "Enter", "RefEnter", "RefIdentity"})


def bodies(op: Any) -> list[Any]:
    """The graphs that a call, a branch or a loop runs. A loop's are its body and its condition."""
    if op.type in CALLS:
        functions = [op.get_attr("f")]
    elif op.type in LOOPS:
        functions = [op.get_attr("body"), op.get_attr("cond")]
    elif op.type.endswith("If") and op.type in BRANCHES:
        functions = [op.get_attr("then_branch"), op.get_attr("else_branch")]
    elif op.type in BRANCHES:
        functions = op.get_attr("branches")
    else:
        return []
    graphs = [_body(op.graph, function.name) for function in functions]
    return graphs if all(graph is not None for graph in graphs) else []


def _body(graph: Any, name: str) -> Any:
    while graph is not None:
        function = graph._get_function(name)
        if function is not None:
            return traced_graph(function) or _rebuild(graph, function)
        graph = getattr(graph, "outer_graph", None)
    return None


def traced_graph(function: Any) -> Any:
    """None for an imported function, or one whose graph has been taken apart."""
    graph = getattr(function, "_cached_graph", None)
    return graph if hasattr(graph, "inputs") else None


def last_op_id(graph: Any) -> int:
    return int(graph.version) + 1


def _rebuild(graph: Any, function: Any) -> Any:
    rebuilt = graph._gradviz_rebuilt = getattr(graph, "_gradviz_rebuilt", {})
    if function.name not in rebuilt:
        with graph.as_default():
            definition = getattr(function, "cached_definition", None) or function.definition
            rebuilt[function.name] = function_def_to_graph.function_def_to_graph(definition)
    return rebuilt[function.name]


def is_write(op: Any) -> bool:
    """Whether the op stores one of its inputs in a variable, or in another resource."""
    if len(op.inputs) < 2 or op.type in FORWARDERS or op.type in CALLS or op.type in BRANCHES:
        return False
    if not op.outputs:
        return any(tensor.dtype == "resource" for tensor in op.inputs)
    return bool(op.outputs[0].dtype._is_ref_dtype and op.inputs[0].dtype._is_ref_dtype)


def writers(resource: Any) -> Iterator[Any]:
    """The ops of its own graph that write to `resource`, calls included; optimizers' are not."""
    pending = [resource]
    while pending:
        tensor = pending.pop()
        for op in tensor.consumers():
            if op.type in FORWARDERS:
                pending += [t for t in op.outputs if t.dtype == "resource" or t.dtype._is_ref_dtype]
            elif is_write(op):
                if "Apply" not in op.type:
                    yield op
            elif _writes_inside(op, tensor):
                yield op


def _writes_inside(op: Any, resource: Any) -> bool:
    graphs = bodies(op)
    arguments = op.inputs[1:] if op.type in BRANCHES else op.inputs
    return any(
        next(writers(inner), None) is not None
        for graph in graphs
        for outer, inner in zip(arguments, graph.inputs, strict=False)
        if outer is resource
    )
