"""Judges a Graph. Pure: it knows no TensorFlow, and calls nothing back."""

from __future__ import annotations

from dataclasses import replace

from gradviz.diagnose.case import Case
from gradviz.diagnose.nodes import shown_nodes
from gradviz.diagnose.rules import RULES
from gradviz.diagnosis import Diagnosis, Finding, SourceResult

__all__ = ["Case", "diagnose", "findings_of"]

_SEVERITIES = ("error", "warning", "note")


def findings_of(case: Case) -> list[Finding]:
    findings = [finding for rule in RULES for finding in rule(case)]
    return sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity))


def diagnose(case: Case, findings: list[Finding] | None = None) -> Diagnosis:
    graph, request = case.graph, case.request
    findings = findings_of(case) if findings is None else findings
    nodes, places = shown_nodes(case, findings)
    sources = tuple(
        SourceResult(
            name=source.name,
            node=places[source.tensor.op],
            status=status,
            spec=graph.spec(source.tensor),
            device=graph.ops[source.tensor.op].device,
            is_variable=graph.ops[source.tensor.op].role == "variable",
        )
        for source, status in zip(request.sources, case.statuses, strict=True)
    )
    return Diagnosis(
        target=request.name,
        nodes=nodes,
        sources=sources,
        findings=tuple(_with_nodes(finding, places) for finding in findings),
        caveats=_caveats(case, findings),
    )


def _with_nodes(finding: Finding, places: dict[int, int]) -> Finding:
    return replace(
        finding,
        nodes=tuple(places[op] for op in finding.nodes),
        way=tuple(places[op] for op in finding.way),
        later=tuple(replace(cut, node=places[cut.node]) for cut in finding.later),
    )


def _caveats(case: Case, findings: list[Finding]) -> tuple[str, ...]:
    caveats = list(case.graph.unseen)
    request = case.request
    if all(finding.severity != "error" for finding in findings):
        if request.engine == "tape" and request.tape is None:
            caveats.append("No tape was seen: judged as if one had recorded everything.")
        caveats.append("Values were not looked at.")
    return tuple(caveats)
