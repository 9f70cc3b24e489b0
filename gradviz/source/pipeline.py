"""What the user's code does to data on its way to a model: cutting, shuffling and splitting it."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache

from gradviz.model.evidence import Pipeline
from gradviz.model.graph import Frame
from gradviz.source import bindings, documents, frames, kernel, settings, syntax
from gradviz.source.documents import running_order

_REORDERING = ("shuffle", "permutation", "sample", "sorted", "sort")
_RESAMPLING = ("repeat", "tile", "resample", "fit_resample", "choice", "choices")


def given_on(lines: Sequence[Frame], is_validation: bool = False) -> list[ast.AST]:
    """The expressions from which these lines get their data. `fit` is given two kinds."""
    nodes = _nodes_on(lines)
    for fit in syntax.calls_of(nodes, "fit"):
        training = [syntax.argument(fit, 0, "x"), syntax.argument(fit, 1, "y")]
        validation = syntax.argument(fit, None, "validation_data")
        return [*filter(None, [validation] if is_validation and validation else training)]
    return [node for node in nodes if isinstance(node, ast.Name)]


def _nodes_on(lines: Sequence[Frame]) -> list[ast.AST]:
    statements = (statement for line in lines for statement in frames.statements_on(line))
    return [node for statement in statements for node in syntax.header(statement)]


def lineage(starts: Iterable[ast.AST], lines: Sequence[Frame] = ()) -> list[ast.AST]:
    """All that these may be made from, nearest first, through generators and `__getitem__`."""
    return list(_lineage_at(kernel.moment(), tuple(starts), tuple(lines)))


@lru_cache(maxsize=16)  # A check asks the same for each array of each pass.
def _lineage_at(
    moment: kernel.Moment, starts: tuple[ast.AST, ...], lines: tuple[Frame, ...]
) -> list[ast.AST]:
    return settings.lineage(starts, lines, _handed_out)


def _handed_out(node: ast.AST) -> Iterator[ast.AST]:
    """What the generator, or the class of batches, that has this name gives its reader."""
    binding = bindings.last(node.id, node) if isinstance(node, ast.Name) else None
    definition = binding.statement if binding else None
    if isinstance(definition, ast.FunctionDef):
        nodes = syntax.own_nodes(definition)
        yield from (part for part in nodes if isinstance(part, ast.Yield))
    elif isinstance(definition, ast.ClassDef):
        for method in definition.body:
            if getattr(method, "name", "") in ("__getitem__", "__next__"):
                yield from syntax.returned(method)


def describe(
    lines: Sequence[Frame], arrays: Collection[str], is_validation: bool = False
) -> Pipeline:
    """`arrays` are the names that hold the inputs and the targets."""
    nodes = lineage(given_on(lines, is_validation), lines)
    shuffles = _of_datasets(nodes, "shuffle")
    parts = _of_datasets(nodes, "take", "skip")
    keywords = [node for node in (*_nodes_on(lines), *nodes) if isinstance(node, ast.keyword)]
    splits = [
        *(keyword.value for keyword in keywords if keyword.arg == "validation_split"),
        *syntax.calls_of(nodes, "train_test_split"),
        *parts,
    ]
    before_parts = (
        call for part in parts for call in _of_datasets(lineage([part.func]), "shuffle")
    )
    with_replacement = (k.value for k in keywords if k.arg == "replace" and is_(True, k.value))
    return Pipeline(
        cut=_first(_cuts(nodes, arrays)),
        shuffle=_first(shuffles),
        batch=_first(_of_datasets(nodes, "batch")),
        take=_first(syntax.calls_of(parts, "take")),
        shuffle_off=_first(k.value for k in keywords if k.arg == "shuffle" and is_(False, k.value)),
        lone_shuffle=_first([*_zipped_shuffles(nodes), *_lone_shuffles(arrays, lines)]),
        split=_first(splits),
        reshuffle=_first(call for call in before_parts if _reshuffles(call)),
        resampling=_first([*syntax.calls_of(nodes, *_RESAMPLING), *with_replacement]),
        is_zipped=any(_zipped_shuffles(nodes)),
    )


def is_(value: bool, node: ast.expr | None) -> bool:
    return node is not None and getattr(bindings.resolved(node), "value", None) is value


def _reshuffles(shuffle: ast.Call) -> bool:
    return not is_(False, syntax.argument(shuffle, 2, "reshuffle_each_iteration"))


def _first(nodes: Iterable[ast.AST]) -> Frame | None:
    return next(map(frames.frame_of, nodes), None)


def _of_datasets(nodes: Iterable[ast.AST], *methods: str) -> list[ast.Call]:
    """Calls of these methods on a value, and not of a library's functions of the same names."""
    return [
        call
        for call in syntax.calls_of(nodes, *methods)
        if isinstance(call.func, ast.Attribute) and not bindings.full_name(call.func)
    ]


def dataset_shuffles(node: ast.AST) -> list[ast.Call]:
    return _of_datasets(lineage([node]), "shuffle")


def _cuts(nodes: list[ast.AST], arrays: Collection[str]) -> Iterator[ast.AST]:
    for node in nodes:
        if isinstance(node, ast.Yield):
            yield node
        elif isinstance(node, ast.Subscript):
            scope = syntax.scope_of(node)
            is_looped = any(isinstance(one, ast.For | ast.While) for one in syntax.ancestors(node))
            is_of_array = is_looped and syntax.dotted(node.value) in arrays
            is_returned = isinstance(syntax.statement_around(node), ast.Return)
            if is_of_array or (is_returned and getattr(scope, "name", "") == "__getitem__"):
                yield node


def _zipped_shuffles(nodes: list[ast.AST]) -> Iterator[ast.Call]:
    for zipped in syntax.calls_of(nodes, "zip"):
        if isinstance(zipped.func, ast.Attribute):
            yield from _of_datasets(lineage(zipped.args), "shuffle")


def _lone_shuffles(arrays: Collection[str], lines: Sequence[Frame]) -> Iterator[ast.Call]:
    """Those that put one of the arrays in another order, when the other has been made."""
    for call in settings.newest_calls(_REORDERING, lines) if len(set(arrays)) == 2 else ():
        owner = getattr(call.func, "value", None)
        moved = {syntax.dotted(node) for node in (*call.args, owner)} & set(arrays)
        statement = syntax.statement_around(call)
        targets = {syntax.dotted(target) for target in getattr(statement, "targets", ())}
        is_kept = isinstance(statement, ast.Expr) and statement.value is call
        is_in_place = is_kept and syntax.last_name(call.func) in ("shuffle", "sort")
        if len(moved) == 1 and (is_in_place or moved == targets):
            (other,) = set(arrays) - moved
            made = next(settings.assigned(other, [documents.file_of(call)]), None)
            if (
                made is None
                or running_order(made) < running_order(call)
                or not _mentions(made, moved)
            ):
                yield call


def _mentions(value: ast.expr, names: Collection[str | None]) -> bool:
    return any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(value))


def divisions_by_255(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    """The expressions that take pixels from 0 to 255 down to 0 to 1."""
    found = []
    for node in nodes:
        is_update = isinstance(parent := syntax.parent_of(node), ast.AugAssign)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            is_found = _is_about(255, node.right) and settings.number_in(node.left) is None
        elif is_update and node is getattr(parent, "value", None):
            is_found = isinstance(getattr(parent, "op", None), ast.Div) and _is_about(255, node)
        elif isinstance(node, ast.keyword):
            is_found = node.arg == "rescale" and _is_about(1 / 255, node.value)
        else:
            is_found = False
        if is_found:
            found.append(getattr(node, "value", node) if isinstance(node, ast.keyword) else node)
    return found


def _is_about(number: float, node: ast.AST) -> bool:
    value = settings.number_in(bindings.resolved(node)) if isinstance(node, ast.expr) else None
    return value is not None and abs(value / number - 1) < 0.005


def nan_written_into(names: Collection[str], lines: Sequence[Frame]) -> Iterator[ast.Assign]:
    """As in `x[3, 1] = np.nan`."""
    for tree in documents.trees_naming(["nan", "NaN"], (line.file for line in lines)):
        for node in ast.walk(tree) if documents.holding(tree).successor is None else ():
            if isinstance(node, ast.Assign) and syntax.last_name(node.value).lower() == "nan":
                parts = ast.walk(getattr(node.targets[0], "value", ast.Pass()))
                if any(isinstance(part, ast.Name) and part.id in names for part in parts):
                    yield node
