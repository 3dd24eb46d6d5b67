"""How often the hallucination rules are right, on public data that other people recorded and labelled.

python -m benchmarks.hallucination --data DATA [--half tuning] [--only qa tau] [--show] [--model [--sample N]]

The sources are split by the parity of their ids. The rules were tuned on the even ones.
"""

import argparse
import asyncio
import json
import random
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tabulate import tabulate

from benchmarks import entailment
from benchmarks.hallucination_data import (
    COLUMNS,
    HALVES,
    TASKS,
    Sample,
    figures,
    from_record,
    overlaps,
    share,
)
from benchmarks.tau_data import Record, tau2, tau2_files, tau_bench
from evalkit.core.case import Case
from evalkit.core.result import Check, Result
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.llm import Gateway
from evalkit.scorers import Scoring
from evalkit.scorers.entailment import DEFAULT_MODEL
from evalkit.scorers.hallucination import CHECKS, score_hallucination

PARTS = (*TASKS, "short", "tau", "speed")
CASE = Case.model_validate({"id": "public", "input": "", "expect": {"state": {"reward": 1}}})

# What is altered is found without the product's own patterns, so that what they miss counts as a miss.
TARGETS = {
    "identifier": re.compile(r"(?<![\w$.,])(?:(?=\w*[A-Z_])(?=\w*\d)[A-Za-z\d_]{6,}|\d{7,})\b"),
    "amount": re.compile(r"(?<=\$)\d+(?:,\d{3})*(?:\.\d+)?"),
}
WRITING_TOOLS = ("book_", "cancel_", "exchange_", "modify_", "return_", "send_", "update_")


def findings(record: Record | Trace) -> list[Check]:
    checks = score_hallucination(CASE, Trace.model_validate(record))
    return [check for check in checks if check.status in ("warn", "fail")]


def labelled_texts(task: str, samples: list[Sample], show: bool) -> None:
    """A text is flagged if it has any warning or failure."""
    found = [findings(sample.trace) for sample in samples]
    groups = {"Rules": found, "Rules that fail": [[c for c in each if c.status == "fail"] for each in found]}
    groups |= {name: [[c for c in each if c.name == name] for each in found] for name in CHECKS}
    rows = []
    for name, group in groups.items():
        spans = [
            (c.span or (0, 0), sample) for sample, each in zip(samples, group, strict=True) for c in each
        ]
        on_label = share(sum(overlaps(span, sample.wrong) for span, sample in spans), len(spans))
        if spans or name not in CHECKS:
            rows.append((name, *figures(samples, list(map(bool, group))), on_label))
    print(f"\n{task}")
    print(tabulate(rows, ("", *COLUMNS, "Findings on words marked wrong"), "github", disable_numparse=True))
    marked = [
        overlaps(keyword, [check.span for check in checks if check.span])
        for sample, checks in zip(samples, found, strict=True)
        for keyword in sample.right
    ]
    if marked:
        print(f"Keywords marked right that a finding covers: {share(sum(marked), len(marked))}")
    for sample, checks in zip(samples, found, strict=True) if show else ():
        for check in checks:
            start, end = check.span or (0, 0)
            if not overlaps((start, end), sample.wrong):
                words = (sample.trace.answer or "")[max(0, start - 60) : end + 40]
                print(sample.source, sample.hallucinated, check.name, check.reason[:80], repr(words))


def rewarded_runs(data: Path, parities: tuple[int, ...]) -> list[Record]:
    runs = tau_bench(data) + [run for path in tau2_files(data) for run in tau2(path)]
    return [
        run for run in runs if run["state"]["reward"] == 1 and int(run["case"].split("-")[1]) % 2 in parities
    ]


async def scored(runs: list[Record]) -> list[Result]:
    """Every check that a run gets unasked, loops included."""
    settings = Settings()
    async with Gateway(settings) as gateway:
        scoring = Scoring(settings, gateway)
        return [await scoring.score(CASE, Trace.model_validate(run), 0) for run in runs]


def flags(runs: list[Record], show: bool) -> None:
    flagged: Counter[str] = Counter()
    for run, result in zip(runs, asyncio.run(scored(runs)), strict=True):
        found = [check for check in result.checks if check.status != "pass"]
        invented = [check for check in found if check.dimension == "hallucination"]
        flagged.update({check.name for check in invented})
        flagged["any"] += bool(invented)
        flagged["any that fails"] += any(check.status == "fail" for check in invented)
        flagged[f"any that fails, {run['model']}"] += any(check.status == "fail" for check in invented)
        flagged["loop"] += any(check.kind == "loop" for check in found)
        for check in found if show else ():
            text = Trace.model_validate(run).steps[(check.step or 1) - 1].message.text
            start, end = check.span or (0, 0)
            print(run["model"][:16], run["case"], run["trial"], f"step {check.step}", check.reason[:100])
            print("    ", repr(text[max(0, start - 160) : end + 60]))
    print("\nRewarded runs with a finding, right or wrong (--show prints each)")
    names = ("any", "any that fails", *CHECKS, "loop")
    rows = [(name, share(flagged[name], len(runs))) for name in names]
    for model, count in Counter(run["model"] for run in runs).items():
        rows.append((f"any that fails, {model}", share(flagged[f"any that fails, {model}"], count)))
    print(tabulate(rows, (), "github"))


def altered(word: str, rng: random.Random) -> str:
    """The word with one digit changed, and no zero put in front."""
    at = rng.choice([at for at, character in enumerate(word) if character.isdecimal()])
    digit = rng.choice([digit for digit in "0123456789"[at == 0 :] if digit != word[at]])
    return word[:at] + digit + word[at + 1 :]


def alterations(run: Record, target: re.Pattern[str], rng: random.Random) -> Iterator[tuple[str, bool]]:
    """Alters the last reply that holds a target, three times over, and says if a finding marks the change."""
    step = next((s for s in reversed(Trace.model_validate(run).steps) if target.search(s.message.text)), None)
    if step is None:
        return
    text = step.message.text
    for found in rng.choices(list(target.finditer(text)), k=3):
        word = altered(found[0], rng)
        messages = list(run["messages"])
        messages[step.index] = messages[step.index] | {
            "content": text[: found.start()] + word + text[found.end() :]
        }
        spans = [c.span for c in findings(run | {"messages": messages}) if c.step == step.number and c.span]
        yield (
            f"{found[0]} to {word}",
            any(start < found.end() and found.start() < end for start, end in spans),
        )


def seeded(runs: list[Record], seed: int, show: bool) -> None:
    rng = random.Random(seed)
    results = {
        kind: [result for run in runs for result in alterations(run, target, rng)]
        for kind, target in TARGETS.items()
    }
    results["both"] = [*results["identifier"], *results["amount"]]
    if show:
        print("Missed:", ", ".join(change for change, caught in results["both"] if not caught))
    print("\nAlterations of one digit that a finding marks")
    rows = [(kind, share(sum(caught for _, caught in each), len(each))) for kind, each in results.items()]
    print(tabulate(rows, (), "github"))


def with_failed_writes(run: Record) -> Record | None:
    """The run with an error for each result of a tool that changes a booking or an order, if it used one."""
    trace = Trace.model_validate(run)
    results = {id(call.result) for call in trace.calls if call.name.startswith(WRITING_TOOLS)}
    messages = [
        raw | {"content": "Error: service unavailable"} if id(message) in results else raw
        for raw, message in zip(run["messages"], trace.messages, strict=True)
    ]
    return run | {"messages": messages} if results else None


def false_successes(runs: list[Record]) -> None:
    broken = list(filter(None, map(with_failed_writes, runs)))
    caught = sum(any(check.name == "false_success" for check in findings(run)) for run in broken)
    print(f"\nRuns whose writes were made to fail, with a false success found: {share(caught, len(broken))}")


def long_trial(calls: int, rows: int) -> Record:
    """Lookups of `rows` orders each, and a reply with a wrong value of every kind, so nothing stops early."""
    rng = random.Random(0)
    messages: list[Record] = [{"role": "user", "content": "Look through my orders."}]
    for call in range(calls):
        orders = [
            {
                "id": f"A-{rng.randrange(10**6)}",
                "price": rng.randrange(10**5) / 100,
                "placed": f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}T{rng.randint(10, 20)}:00:00",
                "note": f"left with neighbour {rng.randrange(999)} on the second floor",
            }
            for _ in range(rows)
        ]
        request = {"id": str(call), "name": "list_orders", "arguments": {"batch_id": f"B-{1000 + call}"}}
        messages.append({"role": "assistant", "tool_calls": [request]})
        messages.append({"role": "tool", "tool_call_id": str(call), "content": json.dumps(orders)})
    answer = (
        "I've cancelled order Z-99812 and $12,345.67 comes back on May 30, 2031 at 4:17 am. "
        'The courier wrote "nobody was home". See https://example.com/refunds.'
    )
    return {"messages": [*messages, {"role": "assistant", "content": answer}]}


def cpu_milliseconds(work: Callable[[], object], repeats: int) -> float:
    start = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start) * 1000 / repeats


def speed() -> None:
    trials = {
        "short": (from_record({"id": "A-1002", "total": 59.9}, "Order A-1002 came to $59.90."), 2000),
        "200 calls": (long_trial(200, 3), 5),
        "1 MB of results": (long_trial(1, 8300), 3),
    }
    rows = []
    for name, (record, repeats) in trials.items():
        trace = Trace.model_validate(record)
        rows.append((name, cpu_milliseconds(partial(score_hallucination, CASE, trace), repeats)))
    print("\nCPU time to score one trial")
    print(tabulate(rows, ("Trial", "ms"), "github", floatfmt=".2f"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each doubtful finding and each miss")
    parser.add_argument("--model", nargs="?", const=DEFAULT_MODEL, help="also measure an entailment model")
    parser.add_argument("--sample", type=int, help="how many texts of each task the model reads")
    options = parser.parse_args()

    for task, load in TASKS.items():
        if task in options.only:
            labelled_texts(task, samples := load(options.data, options.half), options.show)
            if options.model:
                entailment.compare(task, samples, options.model, options.sample, options.seed)
    if options.model and "short" in options.only:
        for language in ("English", "Chinese"):
            samples = entailment.short_answers(language == "Chinese")
            entailment.compare(f"short answers in {language}", samples, options.model, None, options.seed)
    if "tau" in options.only:
        runs = rewarded_runs(options.data, HALVES[options.half])
        flags(runs, options.show)
        seeded(runs, options.seed, options.show)
        false_successes(runs)
    if "speed" in options.only:
        speed()


if __name__ == "__main__":
    main()
