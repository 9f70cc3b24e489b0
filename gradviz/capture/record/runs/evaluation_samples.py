"""A small sample of what the model was given when it did not train: validation, and predictions."""

from __future__ import annotations

import sys
import weakref
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import ops

from gradviz.capture.compat import pandas_tables
from gradviz.capture.record import stacks
from gradviz.capture.record.runs import fed_batches
from gradviz.capture.record.runs.sampling import bytes_of, first_rows
from gradviz.capture.record.stacks import Stack
from gradviz.capture.record.state import paused
from gradviz.model.evidence import PassKind
from gradviz.model.settings import settings

MOST_PASSES = 4  # of one run
_MOST_ROWS, _MOST_BATCHES, _MOST_PARTS = 512, 32, 12


def room() -> int:
    """The bytes of one pass."""
    return settings.max_bytes // (12 * MOST_PASSES)


@dataclass(eq=False)
class Pass:
    kind: PassKind
    stack: Stack
    step: int  # how many the run had taken
    # Each part of a batch has the op in which it met the model, or "" if it was an argument.
    batches: list[list[tuple[str, Any]]] = field(default_factory=list)
    dataset: weakref.ref[Any] | None = None  # where Keras 2 reads it out of our sight
    is_complete: bool = False  # Keras was given arrays, which have been sampled
    first_weight: object = None  # meeting it again begins the next eager batch
    size: int = 0
    _seen: int = 0
    _stride: int = 1
    _is_open: bool = False

    def begin_batch(self) -> None:
        """Every batch at first, then every second one, and so on: the rows may be sorted."""
        if len(self.batches) > 1 and (len(self.batches) >= _MOST_BATCHES or self.size > room() / 2):
            self.batches, self._stride = self.batches[::2], 2 * self._stride
            self.size = sum(bytes_of(part) for batch in self.batches for _, part in batch)
        self._is_open = not self._seen % self._stride and self.size <= room() / 2
        self._seen += 1
        if self._is_open:
            self.batches.append([])

    def add(self, op_type: str, part: Any) -> None:
        if self._is_open and len(self.batches[-1]) < _MOST_PARTS:
            if self.size + (size := bytes_of(part)) <= room():
                self.batches[-1].append((op_type, part))
                self.size += size

    def add_arguments(self, parts: list[Any]) -> None:
        """Of a batch that is too large, the first rows."""
        parts = [part for part in parts if len(part.shape)]
        self.begin_batch()
        if self._is_open and parts:
            share = (room() - self.size) / (2 * sum(map(bytes_of, parts)))
            for part in parts:
                few = first_rows(part, int(share * part.shape[0])) if share < 0.5 else None
                self.add("", fed_batches.own_copy(part, room()) if few is None else few)

    def take_from_keras(self, frame: FrameType) -> None:
        """Arrays are sampled here, and anything else as its batches come."""
        calls = (
            f for f in stacks.callers(frame, 12) if f.f_code.co_name in ("evaluate", "predict")
        )
        given = next((call.f_locals for call in calls), {})
        if isinstance(given.get("x"), tf.data.Dataset):
            self.dataset = weakref.ref(given["x"])
        parts = [p for p in tf.nest.flatten((given.get("x"), given.get("y"))) if p is not None]
        if not parts or not all(map(_is_table, parts)) or len({p.shape[0] for p in parts}) > 1:
            fed_batches.listen(frame, self.add_arguments)
            return
        count, row_bytes = parts[0].shape[0], sum(8 * int(np.prod(p.shape[1:])) for p in parts)
        most = min(count, _MOST_ROWS, room() * 3 // 4 // max(row_bytes, 1))
        chosen = np.linspace(0, count - 1, most).astype(int)
        self.begin_batch()
        with paused():
            for part in parts if most else ():
                self.add("", _rows(part, chosen))
        self.is_complete = True


def _is_table(part: Any) -> bool:
    is_known = type(part) in (np.ndarray, ops.EagerTensor) or pandas_tables.is_table(part)
    return is_known and len(part.shape) > 0


def _rows(part: Any, chosen: Any) -> Any:
    if type(part) is ops.EagerTensor:
        return tf.gather(part, chosen)
    return part[chosen] if type(part) is np.ndarray else np.asarray(part.iloc[chosen])


class Passes:
    """The newest pass from each of a few lines."""

    def __init__(self) -> None:
        self.by_line: dict[tuple[PassKind, Stack], Pass] = {}

    @property
    def size(self) -> int:
        return sum(one.size for one in self.by_line.values())

    def begin(self, kind: PassKind, stack: Stack, step: int) -> Pass:
        self.by_line.pop((kind, stack), None)
        if len(self.by_line) >= MOST_PASSES:
            # What Keras was given is surely meant, and a loop's own call may be a mere look.
            del self.by_line[min(self.by_line, key=lambda key: key[0] != "own")]
        made = self.by_line[kind, stack] = Pass(kind, stack, step)
        return made

    def own(self, step: int, stack: Stack | None = None) -> Pass:
        """That which this line of the user's is in the middle of."""
        stack = stacks.capture(sys._getframe())[0] if stack is None else stack
        known = self.by_line.get(("own", stack))
        return known if known and known.step == step else self.begin("own", stack, step)
