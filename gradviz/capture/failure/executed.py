"""Errors of a graph that was built, and then failed as it ran."""

from __future__ import annotations

import re
from collections.abc import Iterator
from types import FrameType
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import func_graph, op_def_registry

from gradviz.capture import functions
from gradviz.capture.failure import values
from gradviz.capture.failure.scene import Given, Scene
from gradviz.capture.failure.trail import Trail
from gradviz.capture.read.needs import is_backward
from gradviz.capture.read.owners import instances
from gradviz.capture.read.sites import Sites

_NODE_NAMES = (
    r"Cannot assign a device for operation '?([^\s:']+)",
    r"Detected at node '?([^\s']+)'? defined at",
    r"\{\{node ([^\s}]+)\}\}",
    r"\[\[(?:node )?([^\s\]]+)",
)


def in_session(trail: Trail) -> Scene | None:
    for frames, chain in trail.inside_libraries():
        run = _frame(frames, "_run", "session.py")
        if run is None:
            continue
        known = run.f_locals
        scene = Scene(trail, chain, "Session.run", session=known["self"])
        if isinstance(trail.error, tf.errors.OpError) and (handler := known.get("fetch_handler")):
            wanted = (*handler.fetches(), *handler.targets())
            scene.fetches = [getattr(fetch, "op", fetch) for fetch in wanted]
            scene.fed = {ref.deref().name: v for ref, v in known["feed_dict_tensor"].items()}
            _locate(scene, scene.session.graph)
            return scene
        if "np_val" in known and "Cannot feed" in trail.text:
            placeholder, value = known["subfeed_t"], known["subfeed_val"]
            scene.op_type, scene.attrs = placeholder.op.type, {"fed": placeholder}
            scene.given = [Given("value", value if values.is_array(value) else known["np_val"])]
            scene.wanted = values.spec_of(placeholder)
            return scene
    return None


def in_dataset(trail: Trail) -> Scene | None:
    """The function given to `Dataset.map` fails only when somebody asks for the next element."""
    name = re.search(r"\{\{node ([^\s}]+)\}\}", trail.text)
    if not name or "IteratorGetNext" not in trail.text or name[1].endswith("IteratorGetNext"):
        return None
    graphs = [
        g for g in instances(func_graph.FuncGraph) if getattr(g, "name", "").startswith("Dataset_")
    ]
    paths = [path for graph in graphs if (path := _path_to(name[1], graph))]
    paths = [path for path in paths if _line(path[-1])]
    if len({_line(path[-1]) for path in paths}) != 1:
        return None  # there is no telling which dataset it was
    scene = Scene(trail, trail.chains[0], "")
    _take(scene, paths[0])
    return scene


def _line(op: Any) -> tuple[str, int] | None:
    frames = Sites().of_graph_op(op, None).frames
    return frames[0][:2] if frames else None


def in_function(trail: Trail) -> Scene | None:
    if not isinstance(trail.error, tf.errors.OpError):
        return None
    for _, chain in trail.inside_libraries():
        call = _frame(chain[:12], "_call_flat", ".py")
        if call is None or any(re.search(r"gen_\w+\.py$", f.f_code.co_filename) for f in chain[:2]):
            continue
        known = call.f_locals
        graph = known["self"].graph
        scene = Scene(trail, chain, graph.name)
        passed = [*known.get("tensor_inputs", ()), *known.get("captured_inputs", ())]
        scene.arguments = list(zip(graph.inputs, passed, strict=False))
        if not _locate(scene, graph):
            scene.given = [Given("argument", value) for value in known.get("tensor_inputs", ())]
        return scene
    return None


def _frame(frames: list[FrameType], function: str, file: str) -> FrameType | None:
    matching = (f for f in frames if f.f_code.co_name == function)
    return next((f for f in matching if f.f_code.co_filename.endswith(file)), None)


def _locate(scene: Scene, graph: Any) -> bool:
    text = scene.trail.text
    names = [name for pattern in _NODE_NAMES for name in re.findall(pattern, text)]
    # Other names may be those of a dataset's function, and mean something else in this graph.
    names.sort(key=lambda name: "IteratorGetNext" not in name or "{{node" not in text)
    path = next(filter(None, (_path_to(name, graph) for name in dict.fromkeys(names))), None)
    if not path and (device := re.search(r"any devices for spec (\S+)", text)):
        pinned = (path for path in _paths(graph) if path[-1].device == device[1])
        path = min(pinned, key=lambda path: _is_plumbing(path[-1]), default=None)
    if path:
        _take(scene, path)
    return bool(path)


def _is_plumbing(op: Any) -> bool:
    return not op.inputs or op.type in ("ReadVariableOp", "Identity")


def _take(scene: Scene, path: list[Any]) -> None:
    *scene.callers, scene.op = path
    scene.op = _forward_op(scene.op)
    scene.op_type, scene.given = scene.op.type, list(_inputs(scene.op))


def _forward_op(op: Any) -> Any:
    """A train step may compare two shapes for a gradient before it runs the op that was written."""
    makers = [tensor.op for tensor in op.inputs]
    if op.type != "BroadcastGradientArgs":
        return op
    measured = [maker.inputs[0] for maker in makers if maker.type == "Shape"]
    users = (
        user for user in (measured[0].consumers() if measured else ()) if len(user.inputs) == 2
    )
    fitting = (u for u in users if all(any(t is m for t in u.inputs) for m in measured))
    forward = [user for user in fitting if not is_backward(user)]
    named = (user for user in forward if f"/{user.name}" in op.name)
    return max(named, key=lambda user: len(user.name), default=forward[0] if forward else op)


def _paths(graph: Any) -> Iterator[list[Any]]:
    """Each op of a graph and of the bodies in it, after the ops that lead into its body."""
    pending: list[tuple[Any, list[Any]]] = [(graph, [])]
    seen = {graph}
    for current, callers in pending:
        for op in current.get_operations():
            bodies = functions.bodies(op)
            pending += [(body, [*callers, op]) for body in bodies if body not in seen]
            seen.update(bodies)
            if not bodies:
                yield [*callers, op]


def _path_to(name: str, graph: Any) -> list[Any] | None:
    """The op that the runtime knows by this name, after the calls that lead to it."""
    best: tuple[int, list[Any]] | None = None
    for path in _paths(graph):
        *callers, op = path
        if name == op.name:
            return path
        # Inlining puts the callers' names in front, and the optimiser may add to the end.
        is_end = name.endswith(op.name)
        if f"/{op.name}/" in f"/{name}/" and (op.inputs or is_end):
            fit = len(op.name) + 1000 * is_end + sum(caller.name in name for caller in callers)
            best = (fit, path) if best is None or fit > best[0] else best
    return best[1] if best else None


def _inputs(op: tf.Operation) -> Iterator[Given]:
    definition = op_def_registry.get(op.type)
    tensors = iter(op.inputs)
    for argument in definition.input_arg if definition else ():
        count = op.get_attr(argument.number_attr) if argument.number_attr else 1
        if argument.type_list_attr:
            count = len(op.get_attr(argument.type_list_attr))
        for _ in range(count):
            yield Given(argument.name, next(tensors))
