"""Prints the table in docs/performance.md: `python -m benchmarks [PART ...]`.

Each figure is measured in a fresh process, against its own baseline in that process.
`python -m benchmarks accuracy` prints the table in docs/accuracy.md and has its own options.
"""

import json
import os
import statistics
import subprocess
import sys

from benchmarks import healthy_check

RECORDING = {
    "eager step, small MLP": 1.15,
    "eager step, small conv net": 1.15,
    "tf.function step, once traced": 1.08,
    "model.fit, once traced": 1.08,
    "a loop of scalar eager ops": 1.6,
}
LOADING = """
import time
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
start = time.perf_counter()
shell.run_line_magic("load_ext", "gradviz")
print(time.perf_counter() - start)
"""


def run(code):
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment
    )
    if done.returncode:
        raise SystemExit(done.stderr[-3_000:])
    return json.loads(done.stdout.splitlines()[-1])


def measure(module, function, *arguments):
    return run(
        f"import json, benchmarks.{module} as m; print(json.dumps(m.{function}(*{arguments!r})))"
    )


def row(*cells):
    print(f"| {' | '.join([*cells, '', ''][:5])} |", flush=True)


def recording():
    for work, limit in RECORDING.items():
        ours, spread = measure("recording", "ours", work)
        others = [
            measure("recording", "theirs", work, t) for t in ("check_numerics", "debugger_v2")
        ]
        row(
            work, f"{limit}x", f"{ours:.3f}x ± {spread:.3f}", *(f"{ratio:.1f}x" for ratio in others)
        )


def checking():
    for mode in ("eager", "traced"):
        ratio = statistics.median(measure("checking", "inception", mode) for _ in range(11))
        row(
            f"first check of InceptionResNetV2, {mode}, against `tf.gradients`",
            "0.10x",
            f"{ratio:.3f}x",
        )


def growth():
    for shape in ("chain", "wide", "many cuts"):
        time, memory = measure("checking", "growth", shape)
        row(
            f"a check of ten times the ops, {shape}",
            "12x",
            f"{time:.1f}x time, {memory:.1f}x memory",
        )


def notebook():
    for part, work, limit in (
        ("lines", "a check of ten times the lines in one function", "12x"),
        ("cells", "a small check after ten times the cells", "1.2x"),
        ("reruns", "the same, all runs of one cell in a kernel", "1.2x"),
        ("heap", "a small check in ten times the heap", "1.2x"),
    ):
        row(work, limit, f"{measure('notebook', part):.2f}x")


def memory():
    for style, steps, work in (
        ("eager", 4_000, "steps that keep every loss and their sum"),
        ("traced", 10_000, "traced steps that keep every loss and their sum"),
    ):
        ours, twin = (measure("memory", "megabytes", style, steps, on) for on in (True, False))
        few, many = (recorded - plain for recorded, plain in zip(ours, twin, strict=True))
        row(f"{steps:,} {work}", "+64 MB", f"{few:+.0f} MB")
        row("the same, ten times the steps", "+64 MB", f"{many:+.0f} MB")


def loading():
    row(
        "`%load_ext gradviz` before TensorFlow",
        "0.2 s",
        f"{statistics.median(run(LOADING) for _ in range(11)):.2f} s",
    )


def numeric():
    for work, ratio, limit in measure("numeric", "rows"):
        row(work, f"{limit}x", f"{ratio:.2f}x")


def patches():
    added, spread, seconds = (1e3 * figure for figure in measure("patches", "worst"))
    work = f"what its patch adds to a `%gradcheck` of {seconds:.0f} ms"
    row(work, "+50 ms", f"{added:+.1f} ms ± {spread:.1f}")


def trial():
    for work, ratio in measure("trial", "rows"):
        row(
            f"a trial of a notebook with {work}, against `import tensorflow`", "3x", f"{ratio:.2f}x"
        )


def training():
    for work, ratio, limit in measure("training", "rows"):
        row(work, f"{limit}x", f"{ratio:.2f}x")


def healthy():
    for function, runs, work in (
        ("share_of_limit", healthy_check.RUNS, "a bare check of"),
        ("first_answer", healthy_check.HALF_LEARNT, "the first answer on"),
    ):
        for model in runs:
            share = statistics.median(measure("healthy_check", function, model) for _ in range(3))
            row(f"{work} {model}, against 1 s + 10 steps", "1x", f"{share:.2f}x")
    timed = (measure("healthy_check", "of_random_program", n) for n in healthy_check.RANDOM_SEEDS)
    times = sorted(filter(None, timed))
    spread = f"{statistics.median(times):.2f} s at the median, {times[-1]:.2f} s at most"
    row(f"a bare check of {len(times)} random programs that do well", "1 s + 10 steps", spread)


PARTS = {
    part.__name__: part
    for part in (
        *(recording, checking, growth, notebook, memory),
        *(loading, numeric, patches, trial, training, healthy),
    )
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["accuracy"]:
        from benchmarks.accuracy import main

        sys.exit(main(sys.argv[2:]))
    if unknown := set(sys.argv[1:]) - set(PARTS):
        parts = f"{', '.join(PARTS)}, or accuracy alone"
        raise SystemExit(f"unknown part {', '.join(unknown)}; the parts are {parts}")
    row("work", "at most", "gradviz", "check_numerics", "Debugger V2")
    row(*["---"] * 5)
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
