"""The guilty lines and their evidence, as a section of a run's report."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from evalkit.core.blame import Blame, Culprit, Evidence, Excerpt, Finding
from evalkit.core.run import SnapshotChange
from evalkit.files.disk import display_path
from evalkit.report.blocks import Block, Changes, Notes, Paragraph
from evalkit.report.view import RunView
from evalkit.store.blame import PATCH, read_blame
from evalkit.text.words import percent, plural, some_of

_MOST_EVIDENCE = 10


def guilty_lines(view: RunView) -> Iterator[Block]:
    if view.is_diff or (blame := read_blame(view.stored.folder)) is None:
        return
    for finding in blame.findings:
        yield Paragraph([("", describe_finding(finding))])
        yield Changes(
            [
                SnapshotChange(subject=excerpt.place, summary=summarize(excerpt), diff=excerpt.diff)
                for culprit in finding.culprits
                for excerpt in culprit.excerpts
            ]
        )
        yield Notes(describe_evidence(finding))
    yield from (Paragraph([("", sentence)]) for sentence in describe_rest(blame))
    if blame.has_patch:
        yield Paragraph([("", f"To revert only these lines: `{revert_command(view.stored.folder)}`")])


def summarize(excerpt: Excerpt) -> str:
    return excerpt.summary or ("edited" if excerpt.diff[0].startswith("-") else "added")


def describe_finding(finding: Finding) -> str:
    cases, culprits = some_of([f"`{case}`" for case in finding.cases]), finding.culprits
    verb = "worsen" if finding.metric else "break"
    cases = f"`{finding.metric}` in {cases}" if finding.metric else cases
    if len(culprits) > 1:
        sentence = f"Each of these is enough to {verb} {cases}: {'; '.join(map(_name, culprits))}."
    elif culprits[0].relation == "together":
        sentence = f"The edits at {_places(culprits[0].excerpts)} {verb} {cases} only together."
    else:
        sentence = f"The change at {_places(culprits[0].excerpts)} {verb}s {cases}."
    return " ".join([sentence, *(remark for culprit in culprits for remark in _remark_on(culprit))])


def describe_evidence(finding: Finding) -> list[str]:
    more = len(finding.evidence) - _MOST_EVIDENCE
    rest = [f"And {plural(more, 'more case')}."] if more > 0 else []
    if finding.metric:
        rest.append(f"A trial passed if its `{finding.metric}` was nearer to the old mean than to the new.")
    return [*map(_describe_trials, finding.evidence[:_MOST_EVIDENCE]), *rest]


def describe_rest(blame: Blame) -> Iterator[str]:
    """The cases that have no culprit, the notes, and how far the findings can be trusted."""
    for each in blame.unexplained:
        yield f"No culprit for {some_of([f'`{case}`' for case in each.cases])}. {each.reason}"
    yield from blame.notes
    if blame.trials:
        trust = "The gate is exact, so one trial decided each step."
        if blame.error_rate is not None:
            trust = f"The chance of blaming a harmless edit is at most {percent(blame.error_rate)}."
        yield f"{plural(blame.trials, 'trial')} against {blame.commit[:7]}. {trust}"


def revert_command(run_folder: Path) -> str:
    """It runs at the top of the repository, since git would skip files outside the current folder."""
    here, patch = Path.cwd(), run_folder / PATCH
    top = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    if top == here:
        return shlex.join(["git", "apply", display_path(patch)])
    return shlex.join(["git", "-C", os.path.relpath(top), "apply", os.path.relpath(patch, top)])


def _name(culprit: Culprit) -> str:
    return _places(culprit.excerpts) + ", only together" * (culprit.relation == "together")


def _remark_on(culprit: Culprit) -> Iterator[str]:
    if culprit.relation == "inseparable":
        yield f"No part of {_places(culprit.excerpts)} can run alone, so it is split no further."
    if culprit.needs:
        needed = _places(culprit.needs)
        yield f"{_places(culprit.excerpts)} cannot run alone: it needs {needed}, which is not blamed."


def _places(excerpts: tuple[Excerpt, ...]) -> str:
    names = [f"`{excerpt.place}`" for excerpt in excerpts]
    return " and ".join(names) if len(names) == 2 else some_of(names)


def _describe_trials(evidence: Evidence) -> str:
    cases, now, reverted = evidence.cases, evidence.working_tree, evidence.reverted
    subject = f"`{cases[0]}`" if len(cases) == 1 else f"{plural(len(cases), 'case')}, counted as one,"
    return (
        f"Confirmed: {subject} passed {now.passed} of {now.trials} with the whole change, "
        f"and {reverted.passed} of {reverted.trials} with only this reverted."
    )
