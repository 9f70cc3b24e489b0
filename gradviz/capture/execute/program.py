"""Instructions that can be run again on other values, eagerly or into a graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import tensorflow as tf

from gradviz.capture.execute import kernels
from gradviz.capture.execute.instruction import Instruction
from gradviz.model.walk import reachable

Slot = int  # stands for one tensor of a program
Values = dict[Slot, tf.Tensor]
Rewrite = Callable[[tf.Tensor, Values], tf.Tensor]  # It replaces a slot's value.
Rewrites = Mapping[Slot, Rewrite]
Drawer = Callable[[Instruction[Slot], list[tf.Tensor], Values], Sequence[tf.Tensor] | None]

# The unit of cost is one step of a small model. So many of any of these cost one such step.
_UNIT_OPS, _UNIT_ELEMENTS, _UNIT_MULTIPLICATIONS = 60, 150_000, 3_000_000


@dataclass(frozen=True)
class RewriteFrom:
    """A rewrite that needs only the value of an earlier slot, and so none of the ops in between."""

    source: Slot
    function: Callable[[tf.Tensor], tf.Tensor]

    def __call__(self, _: tf.Tensor, values: Values) -> tf.Tensor:
        return self.function(values[self.source])


class SlotSpec(NamedTuple):
    dtype: tf.DType
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Program:
    instructions: list[Instruction[Slot]] = field(default_factory=list)
    specs: list[SlotSpec] = field(default_factory=list)  # by slot
    constants: Values = field(default_factory=dict)
    folded: set[Slot] = field(default_factory=set)  # constants that ops have made from others
    makers: dict[Slot, Instruction[Slot]] = field(default_factory=dict)

    def slot(self, like: tf.Tensor) -> Slot:
        shape = tuple(int(n or 0) for n in like.shape or ())  # In TF1 mode each is a Dimension.
        self.specs.append(SlotSpec(like.dtype.base_dtype, shape))
        return len(self.specs) - 1

    def constant(self, tensor: tf.Tensor) -> Slot:
        slot = self.slot(tensor)
        self.constants[slot] = tensor
        return slot

    def add(self, instruction: Instruction[Slot]) -> None:
        self.instructions.append(instruction)
        self.makers.update(dict.fromkeys(instruction.outputs, instruction))

    def behind(self, slots: Iterable[Slot], until: Iterable[Slot] = ()) -> set[Slot]:
        """These slots, and those that they are computed from."""
        ends = set(until)

        def inputs(slot: Slot) -> list[Slot]:
            maker = None if slot in ends else self.makers.get(slot)
            return maker.inputs if maker else []

        return reachable(slots, inputs)

    def only(self, slots: Iterable[Slot]) -> Program:
        """Without the instructions that these slots do not need."""
        needed = self.behind(slots)
        kept = [i for i in self.instructions if not needed.isdisjoint(i.outputs)]
        return replace(self, instructions=kept)

    def scalar(self, slot: Slot) -> float | None:
        """The value of a constant that is one real number."""
        spec = self.specs[slot]
        is_number = slot in self.constants and spec.size == 1 and spec.dtype.is_floating
        return float(self.constants[slot].numpy().item()) if is_number else None

    def run(
        self,
        given: Values,
        step: tf.Tensor = 0,
        rewrites: Rewrites | None = None,
        drawer: Drawer | None = None,
        wanted: Iterable[Slot] | None = None,
    ) -> Values:
        """The values of the `wanted` slots, or of all. Other draws than `drawer`'s follow `step`.

        Holding all of a large model's values takes several times as long as computing them.
        """
        values, rewrites = {**self.constants, **given}, rewrites or {}
        shortcuts = {s: one for s, one in rewrites.items() if isinstance(one, RewriteFrom)}
        held = None if wanted is None else {*wanted, *(one.source for one in shortcuts.values())}
        last_uses = {} if held is None else self._last_uses(held)
        bypassed = self._bypassed(held, shortcuts) if held and shortcuts else set()
        for slot in rewrites.keys() & values.keys():
            values[slot] = rewrites[slot](values[slot], values)
        for instruction in self.instructions:
            if instruction in bypassed:
                for slot in shortcuts.keys() & instruction.outputs:
                    values[slot] = shortcuts[slot](None, values)
            else:
                outputs = _outputs_of(instruction, values, step, drawer)
                for slot, tensor in zip(instruction.outputs, outputs, strict=False):
                    values[slot] = rewrites[slot](tensor, values) if slot in rewrites else tensor
            for slot in last_uses.get(instruction, ()):
                values.pop(slot, None)
        return values

    def _bypassed(self, held: set[Slot], shortcuts: Iterable[Slot]) -> set[Instruction[Slot]]:
        """The instructions whose results nothing needs, once these slots are rewritten."""
        found, needed, rewritten = set(), set(held), set(shortcuts)
        for one in reversed(self.instructions):
            if needed.intersection(one.outputs) <= rewritten:
                found.add(one)
            else:
                needed.update(one.inputs, one.captures)
        return found

    def _last_uses(self, held: set[Slot]) -> dict[Instruction[Slot], set[Slot]]:
        """For each instruction, the computed slots that nothing needs after it."""
        found, later = {}, set(held)
        for one in reversed(self.instructions):
            used = {*one.inputs, *one.captures, *one.outputs}
            found[one] = (used - later) & self.makers.keys()
            later |= used
        return found

    def cost(self) -> float:
        """Of a training step, in steps of a small model. It is counted, and not timed."""
        # The weights are among the slots that are given, and an optimizer passes over each often.
        given = set(range(len(self.specs))) - self.makers.keys() - self.constants.keys()
        elements, multiplications = 2 * sum(self.specs[slot].size for slot in given), 0
        for instruction in self.instructions:
            made = sum(self.specs[slot].size for slot in instruction.outputs)
            elements += made
            if len(instruction.inputs) > 1 and (shape := self.specs[instruction.inputs[1]].shape):
                if "MatMul" in instruction.type or instruction.type.startswith(("Conv", "Einsum")):
                    inner = shape[-2:] if "MatMul" in instruction.type else shape
                    multiplications += made * math.prod(inner) // max(shape[-1], 1)
        units = len(self.instructions) / _UNIT_OPS + elements / _UNIT_ELEMENTS
        return max(1.0, units + multiplications / _UNIT_MULTIPLICATIONS)


def _outputs_of(
    instruction: Instruction[Slot], values: Values, step: tf.Tensor, drawer: Drawer | None
) -> Sequence[tf.Tensor]:
    inputs = [values[slot] for slot in instruction.inputs]
    inputs += map(values.get, instruction.captures)
    if instruction.forward is not None or not instruction.is_draw:
        return instruction.run(inputs)
    # Each draw has a stream of its own, so that every copy meets the same numbers.
    count, stream = len(instruction.outputs), instruction.outputs[0]
    return (drawer and drawer(instruction, inputs, values)) or kernels.draw(
        instruction.type, instruction.attrs, inputs, count, stream, step
    )
