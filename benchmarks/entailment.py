"""What the entailment model adds to the rules. It is run by `python -m benchmarks.hallucination --model`."""

import asyncio
import random
import resource
import sys
from pathlib import Path

import jsonlines
from tabulate import tabulate

from benchmarks.hallucination_data import COLUMNS, Sample, figures, from_prompt, from_record, overlaps, share
from evalkit.core.case import Case
from evalkit.core.result import Check
from evalkit.core.settings import Settings
from evalkit.scorers.entailment import EntailmentScorer
from evalkit.scorers.hallucination import score_hallucination
from evalkit.scorers.scorer import FinishedTrial

CASE = Case(id="public", input="")


def short_answers(chinese: bool) -> list[Sample]:
    """One-sentence answers that are reworded or subtly wrong. They are model-written and model-labelled."""
    samples = []
    with jsonlines.open(Path(__file__).with_name("entailment_answers.jsonl")) as lines:
        for number, line in enumerate(lines):
            evidence = line["evidence"]
            prompt = f"Answer only from the documents.\n<documents>\n{evidence}\n</documents>"
            for answer in (each for each in line["right"] + line["wrong"] if each.isascii() != chinese):
                is_prose, is_wrong = isinstance(evidence, str), answer in line["wrong"]
                trace = from_prompt(prompt, "?", answer) if is_prose else from_record(evidence, answer)
                samples.append(Sample(str(number), trace, is_wrong, ((0, len(answer)),) * is_wrong))
    return samples


def compare(task: str, samples: list[Sample], model: str, size: int | None, seed: int) -> None:
    """On the first `size` texts of a shuffle, so that a larger sample holds a smaller one."""
    samples = random.Random(seed).sample(samples, len(samples))[:size]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    by_model = asyncio.run(_read(samples, model))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    by_rules = [_findings(score_hallucination(CASE, sample.trace)) for sample in samples]
    both = [rules + found for rules, found in zip(by_rules, by_model, strict=True)]
    rows = []
    for name, group in (("Rules", by_rules), ("Model", by_model), ("Rules and model", both)):
        spans = [
            (c.span, sample) for sample, each in zip(samples, group, strict=True) for c in each if c.span
        ]
        on_label = share(sum(overlaps(span, sample.wrong) for span, sample in spans), len(spans))
        rows.append((name, *figures(samples, list(map(bool, group))), on_label))
    print(f"\n{task}, with {model}")
    print(tabulate(rows, ("", *COLUMNS, "Findings on words marked wrong"), "github", disable_numparse=True))
    marked = [
        overlaps(keyword, [check.span for check in checks if check.span])
        for sample, checks in zip(samples, by_model, strict=True)
        for keyword in sample.right
    ]
    if marked:
        print(f"Keywords marked right that the model's finding covers: {share(sum(marked), len(marked))}")
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    megabytes = after.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(
        f"The model's process: {seconds / len(samples):.2f} CPU seconds a text, at most {megabytes:.0f} MB."
    )
    print("That includes loading. Set HF_ASSETS_CACHE to an empty folder to time it without cached scores.")


async def _read(samples: list[Sample], model: str) -> list[list[Check]]:
    scorer = EntailmentScorer(Settings(entailment_model=model))
    try:
        return [_findings(await scorer.score(FinishedTrial(CASE, each.trace, 0))) for each in samples]
    finally:
        # A process is counted among the children only once it has ended.
        scorer.model.close()


def _findings(checks: list[Check]) -> list[Check]:
    if errors := [check.reason for check in checks if check.status == "error"]:
        raise SystemExit(errors[0])
    return [check for check in checks if check.status != "pass"]
