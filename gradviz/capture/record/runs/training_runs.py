"""The history of a training run: the steps that ask for the gradients of the same variables."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any, Literal

from tensorflow.python.framework import ops

from gradviz.capture.record.clock import tick
from gradviz.capture.record.runs.evaluation_samples import Passes
from gradviz.capture.record.runs.own_numbers import RunLog
from gradviz.capture.record.runs.sampling import Batches, Snapshot, Snapshots, bytes_of, read_all
from gradviz.capture.record.runs.weight_updates import Optimizer, Update
from gradviz.capture.record.stacks import LIBRARY, Stack
from gradviz.capture.record.state import recorder
from gradviz.capture.record.steps.step_values import loose_room, values
from gradviz.capture.record.tensors.nodes import Resource
from gradviz.model.settings import settings

FIRST_LOOK = 8
MOST_RUNS = 4  # as many losses as may take turns, as in a GAN
_MOST_UPDATES, _MOST_FUNCTIONS, _MOST_LOGS = 2_000, 4, 16


class TrainingRun:
    def __init__(
        self, style: Literal["eager", "traced", "session"], sources: Sequence[Any], stack: Stack
    ) -> None:
        self.style = style
        # For each source of the request its `Resource`, or in a TF1 graph its op's name. None
        # stands for a source that is no variable.
        self.sources = tuple(sources)
        self.own = set(sources)
        self.stack = stack  # of the line that takes the steps
        self.cell = recorder.cell
        self.steps = 0
        self.next_look = FIRST_LOOK  # the step at which the alarm looks at it
        self.first_seq = self.last_seq = tick()
        self.last_tape: int | None = None  # the id of the one that served its last eager step
        self.snapshots = Snapshots()
        self.batches = Batches()
        self.passes = Passes()
        self.log = RunLog(stack, self.cell)
        self.request: weakref.ref[Any] | None = None  # the newest, unless it is eager
        self.gradients: list[Any] = []  # the `Ref`s of the last eager step's
        self.updates: dict[Hashable, Update] = {}  # those that ran eagerly
        self.optimizer: Optimizer | None = None
        self.is_resumed = False  # an earlier run had trained these weights
        self.rebuilt = 0  # how often the same line began anew, with new variables
        self.steps_before = 0  # the steps that it took with those
        self.resets = 0  # how often a session initialised the variables between steps
        self.reset_stack: Stack = ()
        self.functions: list[Any] = []  # the traced ones that took its steps
        # Where the step takes its batches from an iterator, as under Keras 2:
        self.rows: Any = None  # of the arrays that `fit` was given
        self.fed = Batches()  # or what went into that iterator
        self.labels_at = 1  # where the targets stand among the parts of a batch
        self.class_weight: dict[int, float] | None = None

    @property
    def size(self) -> int:
        return self.snapshots.size + self.batches.size + self.fed.size

    def read_weights(self, *others: Any) -> list[Any] | None:
        """Of the sources that are variables, and then of `others`; None once any is gone."""
        variables = [source.live() for source in self.sources if source is not None]
        return None if any(v is None for v in variables) else read_all([*variables, *others])

    def take_sample(self, step: int, is_latest: bool = False) -> None:
        optimizer = self.optimizer
        wanted = (optimizer.sampled_rate, optimizer.iterations) if optimizer else (None, None)
        is_variable = [hasattr(type(value), "assign") for value in wanted]
        if (read := self.read_weights(*compress(wanted, is_variable))) is not None:
            iterations, rate = (read.pop() if was_read else None for was_read in is_variable[::-1])
            if rate is None and optimizer and optimizer.has_users_rate:
                rate = optimizer.last_rate
            self.keep_sample(Snapshot(step, read, 0, True, rate, iterations, is_latest))

    def keep_sample(self, snapshot: Snapshot) -> None:
        kept = self.snapshots.kept
        is_known = kept and kept[0].is_whole
        snapshot.size = kept[0].size if is_known else sum(map(bytes_of, snapshot.weights))
        room = runs.room_for(self) * 2 // 3
        if self.snapshots.size + snapshot.size > room and self.log.is_spoilt():
            snapshot.thin()  # It must not push out the weights that a replay can start from.
        self.snapshots.add(snapshot, room)

    def mark_end(self) -> None:
        """Keep the weights as they are, since they may be loaded or put back before a check."""
        kept = self.snapshots.kept
        if kept and kept[-1].step < self.steps and self.style != "session":
            self.take_sample(self.steps, is_latest=True)

    def hold(self, function: Any) -> None:
        """Until a weight is freed, which the function does not prevent. One with only a local name,
        or with a local optimizer, would be gone before anyone could check the run."""
        captured = (t for t in function.graph.external_captures if type(t) is ops.EagerTensor)
        if sum(map(bytes_of, captured)) <= runs.share and len(self.functions) < _MOST_FUNCTIONS:
            variables = (source.live() for source in self.sources if source is not None)
            clear = self.functions.clear
            alarms = [weakref.ref(v, lambda _: clear()) for v in variables if v is not None]
            self.functions.append((function, alarms))

    def keep_batch(self, step: int, given: Sequence[Any], form: Any) -> None:
        self.batches.add(step, given, form, runs.share // 3)

    def note(self, update: Update) -> None:
        key = (id(update.stack), update.variables[0])
        if (earlier := self.updates.get(key)) is not None:
            update.count = earlier.count + 1
        elif len(self.updates) >= _MOST_UPDATES:
            return
        update.gradients, self.updates[key] = self.gradients, update


class TrainingRuns:
    """The newest runs. They get what the values of the last step leave of `max_bytes`."""

    def __init__(self) -> None:
        self.by_key: dict[Hashable, TrainingRun] = {}
        self.logs: deque[RunLog] = deque(maxlen=_MOST_LOGS)  # also of runs that have given way
        self.share = 0  # the bytes that each may keep
        self.of_sessions = 0  # the bytes that are kept for a replay of the last `Session.run`

    def find(self, key: Hashable) -> TrainingRun | None:
        run = self.by_key.get(key)
        return run if run is not None and run.cell == recorder.cell else None

    def begin(self, key: Hashable, run: TrainingRun) -> TrainingRun:
        for other_key, other in list(self.by_key.items()):
            shares = not run.own.isdisjoint(other.own - {None})
            run.is_resumed |= shares and (other.is_resumed or other.steps > 1)
            if shares and other.log in self.logs:  # It is the same model, at an earlier stage.
                self.logs.remove(other.log)
            if other_key == key or self._is_replaced(other, run):
                del self.by_key[other_key]
        while len(self.by_key) >= MOST_RUNS:
            del self.by_key[min(self.by_key, key=lambda k: self._worth(self.by_key[k]))]
        self.by_key[key] = run
        self.logs.append(run.log)
        self.room_for(run)
        return run

    def _is_replaced(self, earlier: TrainingRun, run: TrainingRun) -> bool:
        """Whether the same line now trains variables that were made after its last step."""
        if earlier.cell != run.cell or line_of(earlier.stack) != line_of(run.stack):
            return False
        new = [source for source in run.own - earlier.own if type(source) is Resource]
        if not new or any(source.seq < earlier.last_seq for source in new):
            return False
        run.rebuilt, run.steps_before = earlier.rebuilt + 1, earlier.steps_before + earlier.steps
        run.first_seq, run.last_seq, run.is_resumed = earlier.first_seq, earlier.last_seq, False
        return True

    def _worth(self, run: TrainingRun) -> tuple[bool, int]:
        """A single gradient that is taken to look at must not push out the run before it."""
        return run.steps + run.steps_before > 1, run.last_seq

    def room_for(self, run: TrainingRun) -> int:
        """Runs that take turns share the room, and one that is over gives way to a longer one."""
        if len(self.by_key) > 1 and run.steps > 1:
            for key, other in list(self.by_key.items()):
                is_over = other.cell != run.cell or (
                    other.last_seq < run.first_seq and run.steps > 8
                )
                if is_over and other is not run and other.last_seq <= run.last_seq:
                    del self.by_key[key]
        return self.make_room()

    def make_room(self) -> int:
        """Drop samples until all that is kept fits. Returns the bytes that each run may keep."""
        # What runs between steps may fill its two stores at any time.
        taken = 2 * loose_room() + self.of_sessions
        taken += sum(run.passes.size for run in list(self.by_key.values()))
        for step in list(values.steps.values()):
            taken += step.used + sum(earlier.used for earlier in step.before)
        room = min(settings.max_bytes * 3 // 4, settings.max_bytes - taken)
        share = max(room, 0) // max(len(self.by_key), 1)
        if share < self.share:
            for other in self.by_key.values():
                other.snapshots.shrink(share * 2 // 3)
                other.batches.shrink(share // 3)
                other.fed.shrink(share // 3)
        self.share = share
        return share

    def last(self) -> list[TrainingRun]:
        """The newest run, then those that took turns with it."""
        ranked = sorted(self.by_key.values(), key=self._worth, reverse=True)
        together = [
            run
            for run in ranked
            if run is ranked[0] or (self._worth(run)[0] and run.last_seq > ranked[0].first_seq)
        ]
        return together

    def has_company(self, run: TrainingRun) -> bool:
        """Whether another loss has trained since this one began."""
        others = (other for other in list(self.by_key.values()) if other is not run)
        return any(other.last_seq > run.first_seq for other in others)

    def clear(self) -> None:
        self.by_key.clear()
        self.logs.clear()
        self.of_sessions = 0


def line_of(stack: Stack) -> Hashable:
    """The innermost frame of the user's."""
    if stack and isinstance(stack[0], tuple):
        return stack
    start = 2 * stack.count(LIBRARY)
    return stack[start : start + 2]


runs = TrainingRuns()
