"""Judges a Graph. Pure: it knows no TensorFlow, and calls nothing back."""

from __future__ import annotations

import sys
from dataclasses import replace

from gradviz.diagnose.case import Case
from gradviz.diagnose.nodes import shown_nodes
from gradviz.diagnose.rules import RULES, norms
from gradviz.diagnosis import Diagnosis, Finding, SourceResult, Stats, by_severity

__all__ = ["Case", "diagnose"]

_GIVE_A_BATCH = "For a Keras model, give one: %gradcheck model --numeric --data (x, y). "
_GIVE_A_FUNCTION = "Give a function as the target: %gradcheck lambda: loss_fn(x, y) --numeric"


def diagnose(case: Case) -> Diagnosis:
    graph, request = case.graph, case.request
    findings = by_severity(finding for rule in RULES for finding in rule(case))
    nodes, places = shown_nodes(case, findings)
    sources = tuple(
        SourceResult(
            name=source.name,
            node=places[source.tensor.op],
            status=status,
            spec=graph.spec(source.tensor),
            device=graph.ops[source.tensor.op].device,
            is_variable=graph.ops[source.tensor.op].role == "variable",
            norm=_norm(case.measured.gradients.get(source.tensor)),
        )
        for source, status in zip(request.sources, case.statuses, strict=True)
    )
    return Diagnosis(
        target=request.name,
        nodes=nodes,
        sources=sources,
        findings=tuple(_with_nodes(finding, places) for finding in findings),
        caveats=_caveats(case, findings),
        # JSON has no infinity.
        layer_norms=tuple((x.name, min(x.norm, sys.float_info.max)) for x in norms.layers(case)),
    )


def _norm(gradient: Stats | None) -> float | None:
    return None if gradient is None or gradient.non_finite else gradient.norm


def _with_nodes(finding: Finding, places: dict[int, int]) -> Finding:
    return replace(
        finding,
        nodes=tuple(places[op] for op in finding.nodes),
        way=tuple(places[op] for op in finding.way),
        later=tuple(replace(cut, node=places[cut.node]) for cut in finding.later),
    )


def _caveats(case: Case, findings: list[Finding]) -> tuple[str, ...]:
    caveats = list(case.graph.unseen)
    request, measured = case.request, case.measured
    caveats += measured.caveats
    if measured.obstacle:
        is_batch = "batch" in measured.obstacle
        caveats.append(
            f"This step cannot be replayed: {measured.obstacle}. "
            + (_GIVE_A_BATCH if is_batch else "")
            + _GIVE_A_FUNCTION
        )
    if all(finding.severity != "error" for finding in findings):
        caveats += filter(None, [measured.differences])
        if request.engine == "tape" and request.tape is None:
            caveats.append("No tape was seen: judged as if one had recorded everything.")
        if measured.seen == "nothing" or (
            measured.seen == "weights" and case.graph.mode == "eager"
        ):
            caveats.append("Values were not looked at.")
        elif measured.seen == "weights":
            kind = "a traced step" if case.graph.mode == "traced" else "a TF1 graph"
            advice = "" if measured.numeric else " Add --numeric to compute them."
            caveats.append(f"In {kind} no gradient values are seen.{advice}")
    return tuple(caveats)
