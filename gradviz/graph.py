"""What happened: eager runs, TF1 graphs and traced functions as one flat graph of plain data.

The types of which there are many are named tuples, which are built several times faster than
frozen dataclasses.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Frame(NamedTuple):
    """One line of the user's own code."""

    file: str
    line: int
    code: str
    function: str = ""  # empty at the top level of a cell or script
    place: str = ""  # the file as the user knows it: "In [3]" or "train.py"
    span: tuple[int, int] | None = None  # the columns of the exact call within `code`


class Site(NamedTuple):
    """Where an op was made."""

    frames: tuple[Frame, ...] = ()  # innermost first
    call: str = ""  # the library call on the innermost line: "reduce_mean", "Bernoulli.sample"
    inside: str = ""  # the built-in layer, loss or metric that the op lies in
    made: Frame | None = None  # the line that probably made it, if `frames` only run a whole model


class Spec(NamedTuple):
    """The type of a tensor."""

    dtype: str
    shape: tuple[int | None, ...] | None  # None when even the rank is unknown

    @property
    def differentiable(self) -> bool:
        return self.dtype.startswith(("float", "bfloat", "complex", "resource", "variant"))


class Tensor(NamedTuple):
    """One output of an op."""

    op: int
    port: int = 0


Effect = Literal[
    "passes",
    "blocks",  # the op's gradient for this input is None
    "stops",  # stop_gradient, or an option that means the same
    "zeroes",  # the gradient exists, and is zero whatever comes in
    "raises",  # asking for the gradient is an error
    "indexes",  # the input can only be an index or a flag; whatever made it is the cut
    "measures",  # only the input's shape is used, so this is no way at all
]

Carrier = Literal[
    "data",
    "condition",  # the input chose a branch or ended a loop
    "write",  # the input assigned to the variable that this op reads
    "earlier-write",  # the same, in a training step before this one
    "numpy",  # the value left TensorFlow and came back
]


class Edge(NamedTuple):
    """One input of an op, and what the op does to the gradient on its way there."""

    op: int
    port: int = 0
    effect: Effect = "passes"
    name: str = ""  # the argument's name
    carrier: Carrier = "data"


Role = Literal[
    "op",
    "variable",
    "input",  # a constant, a placeholder, or a tensor with no recorded history
    "boundary",  # where a value enters or leaves a call, a branch or a loop
    "write",  # an assignment to a variable
    "exit",  # where a value left TensorFlow
    "gradient",  # the result of an earlier gradient request
    "lost",  # history that was dropped to save memory
]


class Op(NamedTuple):
    type: str
    name: str = ""
    inputs: tuple[Edge, ...] = ()
    outputs: tuple[Spec, ...] = ()
    role: Role = "op"
    site: Site = Site()
    scope: tuple[str, ...] = ()  # layers and name scopes, outermost first
    region: int | None = None
    tapes: frozenset[int] = frozenset()  # the tapes that were recording
    device: str = ""
    attrs: tuple[tuple[str, str], ...] = ()
    detail: str = ""  # what the op's gradient raises, or how a value left TensorFlow
    inferred: bool = False  # deduced from the source text, not observed


@dataclass(frozen=True)
class Region:
    """A call, a branch or a loop whose body was copied into the graph."""

    kind: Literal["call", "branch", "loop"]
    name: str
    parent: int | None
    entries: tuple[int, ...]
    exits: tuple[int, ...]
    # TensorFlow differentiates a region as a whole: once any exit has a gradient, these tensors
    # get zeros where they would have got None.
    filled: tuple[Tensor, ...]


@dataclass(frozen=True)
class Variable:
    op: int
    trainable: bool  # as its owner means it: a frozen Keras weight is not
    auto_watched: bool  # whether a tape watches it unasked
    requested: bool = False  # whether any gradient request has ever named it
    untracked_by: str = ""  # the layer or module that holds it without listing it


@dataclass(frozen=True)
class Tape:
    id: int  # as in `Op.tapes`
    site: Site = Site()
    watches_variables: bool = True
    # Each tensor given to `watch`, with the first op that came after the call.
    watched: tuple[tuple[Tensor, int], ...] = ()


@dataclass(frozen=True)
class Source:
    """A variable or tensor whose gradient is in question."""

    tensor: Tensor
    name: str
    observed: Literal["none", "value", "raised"] | None = None  # what TensorFlow returned for it
    maybe_lost: bool = False  # its way to the loss may lie in history that was not recorded


@dataclass(frozen=True)
class Request:
    """The question: the gradient of `targets` with respect to `sources`."""

    name: str
    targets: tuple[Tensor, ...]
    sources: tuple[Source, ...]
    # "tape" raises for every source at once; "graph" is `tf.gradients`.
    engine: Literal["tape", "graph"] = "tape"
    tape: Tape | None = None  # None: judge as if a tape had watched everything
    asked: bool = True  # False where gradviz chose the sources
    complete: bool = True  # False where the sources are a sample, as with `--wrt`
    fills_zeros: bool = False  # None comes back as zeros
    site: Site = Site()


@dataclass(frozen=True)
class LossCall:
    """A call of a library's loss function, with the tensors that it was given."""

    name: str
    op: int  # one of the ops that it made
    labels: Tensor | None
    predictions: Tensor | None  # None where the argument was no tensor


@dataclass(frozen=True)
class StaleTrace:
    """A model that a traced step no longer matches."""

    change: Literal["replaced", "unfrozen", "frozen"]
    owner: str  # the name by which the step refers to the model
    variables: tuple[int, ...]  # the ops of the variables that it concerns
    in_fit: bool
    site: Site


@dataclass(frozen=True)
class Graph:
    """Ops stand in the order in which they ran; only loops and assignments point forwards."""

    ops: tuple[Op, ...]
    request: Request
    regions: tuple[Region, ...] = ()
    variables: tuple[Variable, ...] = ()
    loss_calls: tuple[LossCall, ...] = ()
    stale: tuple[StaleTrace, ...] = ()
    differentiated: tuple[Tensor, ...] = ()  # tensors whose derivatives are part of the loss
    mode: Literal["eager", "traced", "graph"] = "eager"
    unseen: tuple[str, ...] = ()  # what was not recorded, and what to do about it

    def spec(self, tensor: Tensor | Edge) -> Spec:
        outputs = self.ops[tensor.op].outputs
        return outputs[tensor.port] if tensor.port < len(outputs) else _NO_VALUE


_NO_VALUE = Spec("resource", None)
