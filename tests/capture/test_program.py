"""A Program run with only some of its values wanted."""

import pytest

PROGRAM = """
from gradviz.capture.execute.instruction import Instruction
from gradviz.capture.execute.program import Program, RewriteFrom

program, one = Program(), tf.ones([])
slots = [program.slot(one) for _ in range(5)]
for given, made in zip(slots, slots[1:]):
    program.add(Instruction("Double", None, [given], lambda x: [2 * x[0]], outputs=[made]))
def run(**options):
    return {slot: float(value) for slot, value in program.run({0: one}, **options).items()}
"""


@pytest.mark.parametrize(
    ("options", "values"),
    [
        ("", {0: 1, 1: 2, 2: 4, 3: 8, 4: 16}),
        ("wanted=[2, 4]", {0: 1, 2: 4, 4: 16}),
        ("wanted=[4], rewrites={3: RewriteFrom(1, tf.identity)}", {0: 1, 1: 2, 4: 4}),
    ],
    ids=["all", "some", "one that a rewrite reads"],
)
def test_it_holds_only_the_values_that_are_needed(shell, options, values):
    shell.run(PROGRAM)
    assert shell.value(f"run({options})") == values


def test_the_ops_that_a_rewrite_goes_round_run_only_if_their_values_are_wanted(shell):
    shell.run(PROGRAM)
    shell.run("""
        ran, rewrites = [], {3: RewriteFrom(1, tf.identity)}
        program.instructions[1].forward = lambda x: ran.append(1) or [2 * x[0]]
    """)
    assert shell.value("run(wanted=[4], rewrites=rewrites)[4], len(ran)") == (4, 0)
    assert shell.value("run(wanted=[2, 4], rewrites=rewrites)[2], len(ran)") == (4, 1)
