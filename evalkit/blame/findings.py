"""Turns a finished search into findings: lines of the working tree, with their cases and evidence."""

from evalkit.blame.change import Change
from evalkit.blame.search import Search
from evalkit.core.blame import Culprit, Evidence, Finding, Unexplained


def list_findings(search: Search, change: Change, metric: str | None) -> tuple[Finding, ...]:
    return tuple(
        Finding(
            culprits=tuple(
                Culprit(
                    excerpts=tuple(change.excerpts(cause.edits)),
                    relation=cause.relation,
                    needs=tuple(change.excerpts(cause.needs)),
                )
                for cause in answer.causes
            ),
            metric=metric,
            evidence=tuple(
                Evidence(cases=cases, reverted=comparison.tallies[0], working_tree=comparison.tallies[1])
                for cases, comparison in evidence.items()
            ),
        )
        for answer, evidence in search.answers.items()
    )


def list_unexplained(search: Search) -> tuple[Unexplained, ...]:
    by_reason: dict[str, list[str]] = {}
    for case, reason in search.unexplained.items():
        by_reason.setdefault(reason, []).append(case)
    return tuple(Unexplained(cases=tuple(cases), reason=reason) for reason, cases in by_reason.items())
