"""A training run as plain data: what was observed, what may be changed, and what came of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gradviz.model.evidence import Evidence
from gradviz.model.graph import Frame
from gradviz.model.objectives import Gan, Latent, Policy
from gradviz.model.scores import Performance
from gradviz.model.values import Obstacle

Shape = tuple[int, ...]
Scaling = Literal["", "columns", "whole", "pixels", "undivided"]
Distance = Literal["", "squared", "absolute", "relative"]
Uncopied = Literal["", "constraint", "custom gradient", "optimizer", "schedule", "episodes"]

_ADAPTIVE = ("adam", "rmsprop", "lion", "lamb", "muon", "adafactor")
END_STEPS = 16  # at each end of a run, the loss of every one of so many steps is kept


class Epoch(NamedTuple):
    number: int  # counted from 1, through all calls of `fit` in the run
    step: int  # how many had been taken at its end
    values: Mapping[str, float]  # Keras's logs, such as "loss" and "val_accuracy"


@dataclass(frozen=True)
class Logs:
    """What the user's own program computed. Of a long run, only some steps and epochs."""

    losses: tuple[tuple[int, float], ...] = ()  # by step
    is_running_mean: bool = False  # whether each of those may be a mean over the steps before it
    epochs: tuple[Epoch, ...] = ()
    evaluations: tuple[Mapping[str, float], ...] = ()  # what `evaluate` gave after the last epoch
    first_loss: float | None = None  # of the very first step, which an epoch's mean hides
    model: str = ""  # its name, if `fit` trained it
    line: Frame | None = None  # which takes the steps
    has_keras_step: bool = False  # `fit` took the steps, with Keras's own `train_step`

    @property
    def is_validated(self) -> bool:
        return bool(self.evaluations) or any("val_loss" in e.values for e in self.epochs[-1:])


@dataclass(frozen=True)
class Sample:
    """The run after some of its steps. Tuples have an entry for each weight, or for each term."""

    step: int
    distances: tuple[float, ...]  # from the sample before
    norms: tuple[float, ...]  # NaN where a weight is not finite
    standing: Performance | None = None  # None where the weights were too large to keep
    gradients: tuple[float, ...] = ()  # their norms
    stuck: tuple[float | None, ...] = ()  # the share of dead or saturated units behind a weight
    pulls: tuple[float, ...] = ()  # the norm of each term's gradient


class Setting(NamedTuple):
    """A number, or an initialiser, that the user chose."""

    name: str
    value: float
    chosen: Frame | None  # the value itself is marked, where it was found
    used: Frame | None = None
    option: str = ""  # of the command line, where the run was given the value by one


class Start(NamedTuple):
    """A weight's initial values."""

    mean: float
    deviation: float
    usual: float  # the deviation that Glorot's rule gives a matrix of its shape; 0 for a vector
    is_alike: bool  # all of its units have the same values


@dataclass(frozen=True)
class Weight:
    name: str
    layer: str
    shape: Shape
    made: Frame | None = None  # the line that made it, or its layer
    initialiser: Setting | None = None  # what gave it its initial values, if the user chose that
    start: Start | None = None
    has_own_scale: bool = False  # Glorot's rule does not fit its shape, as for an embedding
    meets_data: bool = True  # as a model's weights do, unlike an image that is being optimised
    updated: Frame | None = None  # the line of its update
    is_updated: bool = False  # whether an update of it was seen
    climbs: bool = False  # its update goes up the gradient
    is_overwritten: bool = False  # its update takes its place, and is not added to it
    gradient_of: int | None = None  # the other weight whose gradient its update is made from


@dataclass(frozen=True)
class Updates:
    """How gradients become steps."""

    optimizer: str = ""  # its class; empty for an update that is written by hand
    made: Frame | None = None
    applied: Frame | None = None
    count: int = 0  # how often the weights were updated, as far as that was seen
    uses_last_gradient_only: bool = False  # it is known not to add up those of several steps
    rate: Setting | None = None  # the learning rate; its peak, if it changes
    rates: tuple[tuple[int, float], ...] = ()  # by step
    schedule: Frame | None = None  # what changes the learning rate
    scales_own_rate: bool = False  # that is a callback, which starts from about the optimizer's own
    settings: tuple[Setting, ...] = ()  # of the optimizer, such as clipnorm and weight_decay
    clip: Setting | None = None  # the user's own code that shrinks gradients; the share it leaves
    missing_scale: float = 0.0  # the optimizer divides by this, and the loss was not scaled by it
    strays: tuple[str, ...] = ()  # variables that got these gradients, and are not their sources

    @property
    def is_adaptive(self) -> bool:
        """Whether a step is about as large as the learning rate, whatever the gradient."""
        return any(name in self.optimizer.lower() for name in _ADAPTIVE)

    @property
    def is_of_keras(self) -> bool:
        """The others are TF1's optimizers, and updates that are written by hand."""
        return bool(self.optimizer) and not self.optimizer.endswith("Optimizer")

    @property
    def is_scheduled(self) -> bool:
        return len({rate for _, rate in self.rates}) > 1


@dataclass(frozen=True)
class Term:
    name: str
    line: Frame | None
    has_targets: bool
    has_data: bool  # a penalty on the weights has none
    sign: int = 1
    factors: tuple[Setting, ...] = ()  # the numbers that weigh it
    is_named: bool = False  # whether `name` is the user's own for it
    used: Frame | None = None  # with that name marked, where it goes into the loss


class Spread(NamedTuple):
    """Of an array's values. Columns run along its last axis."""

    shape: Shape
    low: float
    high: float
    means: tuple[float, ...]
    deviations: tuple[float, ...]


@dataclass(frozen=True)
class Data:
    """Inputs or targets, as the model or the loss gets them."""

    spread: Spread
    name: str = ""  # of the user's array that holds them
    line: Frame | None = None  # which gave that name its value
    ready: Frame | None = None  # the last statement that needs its values as they are
    # Arrays of the same kind, such as a test set, each with the same for itself.
    others: tuple[tuple[str, Frame], ...] = ()
    rank: int = 0  # of that array
    is_table: bool = False  # a DataFrame or a Series
    is_tensor: bool = False
    divisions: tuple[Frame, ...] = ()  # the last of those by 255 on its way, then those before it
    rescaling: Frame | None = None  # a layer of the model that does so too
    blurred: int | None = None  # a column whose differences the cast to float32 has wiped out


@dataclass(frozen=True)
class ModelHead:
    """Where the model's predictions meet their targets."""

    family: Literal["distance", "classes", "binary", "other"]
    takes: Literal["values", "probabilities", "logits"]
    activation: str  # the op that the predictions come from, if it is one
    declared: str  # the last layer's activation. A Keras loss may reach round it, to the logits
    units: int
    low: float  # of the predictions, over the whole run
    high: float
    targets: Data
    labels: Literal["indices", "one-hot", "many-hot", "two-valued", "real"]
    row_sums: tuple[float, float]  # the least and the most of the targets' rows
    quantiles: tuple[float, ...]  # of the targets, evenly spaced
    term: int
    is_fixed: bool  # False in reinforcement learning, where targets or their weights move
    op_type: str = ""  # in which they meet
    layer: Frame | None = None  # the last layer, with its activation marked if it has one
    loss: Frame | None = None  # where the loss was chosen
    stretched: tuple[Shape, Shape, Shape] | None = None  # predictions, targets, and their result
    meeting: Frame | None = None
    predictions_first: bool = True  # among the operands of that op
    distance: Distance = ""  # what the loss makes of the difference, if it is a plain one
    is_contrastive: bool = False  # the label says whether the output should be large or small
    is_weighted: bool = False  # the loss has a mask, or weights for its rows or classes
    helper_call: Frame | None = None  # of the function that made the last layer, and others too


class HiddenLayer(NamedTuple):
    """A layer that feeds another."""

    activation: str  # as Keras names it; empty for none
    line: Frame | None  # with the activation marked, if it has one
    weight: int | None  # the one behind which its dead units are counted


class Constraint(NamedTuple):
    """What is done to a weight after each update."""

    name: str  # of its class or function
    weight: str  # empty where the user's own code assigns to the weights
    given: Frame | None  # the argument of the layer or the variable, or else that assignment


class RecreatedWeights(NamedTuple):
    """Weights that were created again during the run."""

    names: tuple[str, ...]
    is_all: bool
    times: int
    made: tuple[Frame, ...]  # the stack of the line that made them, innermost first
    is_reset: bool = False  # a session initialised them again
    is_comparison: bool = False  # the loop around that line uses its variable, as a search does


@dataclass(frozen=True)
class RunHistory:
    steps: int
    line: Frame | None  # which takes the steps
    asked: Frame | None  # which asks for the gradients
    weights: tuple[Weight, ...]
    samples: tuple[Sample, ...]  # the last is of the end of the run
    logs: Logs = Logs()
    other_logs: tuple[Logs, ...] = ()  # of other models that the same cell trained
    is_overwritten: bool = False  # the weights have been loaded or put back since the run ended
    constant_loss: float | None = None  # of giving every row the same prediction
    built: Frame | None = None  # the outermost line that made the model
    style: Literal["eager", "traced", "session"] = "eager"
    updates: Updates = Updates()
    terms: tuple[Term, ...] = ()
    inputs: tuple[Data, ...] = ()
    outputs: tuple[ModelHead, ...] = ()
    hidden: tuple[HiddenLayer, ...] = ()
    recent: Performance | None = None  # of the last weights on the last batches
    fresh: RecreatedWeights | None = None
    rebuilt: int = 0  # how often its line began again, with new weights
    steps_before: int = 0  # with those that were thrown away
    is_resumed: bool = False
    rivals: int = 0  # other losses that trained, in turn with this one, weights that it uses
    is_in_parts: bool = False  # those are this same loss, asked about for other weights
    obstacle: Obstacle | None = None  # why the step could not be replayed
    has_first_weights: bool = True
    bytes_needed: int = 0  # to keep those
    holds_out: bool = False  # whether some rows are kept from the copies, to judge them by
    rows: int = 0  # the different rows that were kept
    cost: float = 1.0  # of one step, in steps of a small model
    uncopied: Uncopied = ""  # what a copy would lack, so that none is trained
    constraints: tuple[Constraint, ...] = ()
    partner_logs: tuple[Logs, ...] = ()  # of those rivals that update some of the same weights
    evidence: Evidence = field(default_factory=Evidence)
    gan: Gan | None = None
    latent: Latent | None = None
    policy: Policy | None = None


@dataclass(frozen=True)
class Change:
    """What is different about a copy. The default is an unchanged one."""

    rate: float | None = None  # the learning rate; a schedule is scaled to peak at it
    holds_rate: bool = False  # at its peak
    settings: tuple[tuple[str, float | None], ...] = ()  # of the optimizer
    unclipped: bool = False  # it leaves out what the user's code does to the gradients
    scales_loss: bool = False
    descends: bool = False  # each weight is updated at each step, down its own gradient
    negates_loss: bool = False
    inputs: tuple[tuple[int, Scaling], ...] = ()
    targets: tuple[tuple[int, Scaling], ...] = ()  # by the output
    labels: tuple[int, ...] = ()  # the outputs whose labels are mapped to between 0 and 1
    activations: tuple[tuple[int, str], ...] = ()  # by the output; empty for none
    losses: tuple[tuple[int, Literal["binary", "classes", "distance"]], ...] = ()  # by the output
    factors: tuple[tuple[int, float], ...] = ()  # by the term
    restarted: tuple[int, ...] = ()  # the weights that get the default initial values
    hidden: tuple[tuple[int, str], ...] = ()  # new activations, by the hidden layer
    uses_adam: bool = False  # in place of the run's optimizer
    warm_up: int = 0  # steps in which the learning rate rises from zero
    lengthened: int = 0  # it takes so many times the steps of the others
    seed: int = 0  # of the order of its batches, and of its random draws
    is_probe: bool = False  # it takes a few steps, only to see which way the loss goes
    one_batch: bool = False
    takes_all_steps: bool = False  # that the run shared among the models that it kept rebuilding

    def __or__(self, other: Change) -> Change:
        """Both changes."""
        chosen = {name: value for name, value in vars(other).items() if value}
        return Change(**{**vars(self), **chosen})


UNCHANGED = Change()


@dataclass(frozen=True)
class Experiment:
    """What became of one copy."""

    change: Change
    steps: int  # fewer than were asked for, if its loss became NaN or Inf
    trained: Performance  # on rows that it trained on
    held_out: Performance  # the same, where there are no others
    losses: tuple[float, ...] = field(default=(), repr=False)  # of each step


class ExperimentFailed(Exception):
    """A copy could not be built or trained. This has the first line of the reason."""


class OutOfTime(Exception):
    pass
