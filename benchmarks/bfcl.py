"""How often evalkit's verdict on a model's calls agrees with that of BFCL's own checker.

python -m benchmarks.bfcl --data DATA [--show]
"""

import argparse
import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jsonlines

from evalkit.core.case import Case
from evalkit.core.result import Result
from evalkit.core.settings import Settings
from evalkit.core.trace import Trace
from evalkit.llm import Gateway
from evalkit.scorers import Scoring

Record = dict[str, Any]

TARGET = 0.993
CATEGORIES = ("simple", "multiple_function", "parallel_function", "parallel_multiple_function", "relevance")
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
# BFCL compares text without case and without these.
IGNORED = r"[ ,./\-_*^]"


class Sample(NamedTuple):
    model: str
    case: Case
    trace: Trace
    # The checker's record of the failure. None: it passed the calls.
    refusal: Record | None


def samples(folder: Path) -> Iterator[Sample]:
    for category in CATEGORIES:
        stem = f"gorilla_openfunctions_v1_test_{category}"
        questions = read(folder / "data" / f"{stem}.json")
        answers = (
            [] if category == "relevance" else read(folder / "data" / "possible_answer" / f"{stem}.json")
        )
        cases = [
            case_of(question, answers[row] if answers else None) for row, question in enumerate(questions)
        ]
        for model in sorted(path.name for path in (folder / "result").iterdir()):
            results = read(folder / "result" / model / f"{stem}_result.json")
            refusals = {
                line["id"]: line for line in read(folder / "score" / model / f"{category}_score.json")[1:]
            }
            for row, (question, case, result) in enumerate(zip(questions, cases, results, strict=True), 1):
                yield Sample(model, case, trace_of(question, result["result"]), refusals.get(row))


def read(path: Path) -> list[Record]:
    with jsonlines.open(path) as lines:
        return list(lines)


def functions_of(question: Record) -> list[Record]:
    return question["function"] if isinstance(question["function"], list) else [question["function"]]


def case_of(question: Record, answer: Record | None) -> Case:
    offered = [function["name"] for function in functions_of(question)]
    calls = [
        {
            "name": function_name(name, offered).replace(".", "_"),
            # One answer has an argument in the place of a call. No call can meet it, for BFCL either.
            "args": matcher_of(arguments) if isinstance(arguments, dict) else {},
            "exact": True,
        }
        for name, arguments in (answer["ground_truth"] if answer else {}).items()
    ]
    # BFCL does not ask where a value came from.
    expect = {"tools": calls, "order": "any", "extra_tools": False, "levels": {"hallucination": "off"}}
    return Case.model_validate({"id": question["id"], "input": question["question"], "expect": expect})


def function_name(key: str, offered: list[str]) -> str:
    """An answer tells repeated calls apart by a suffix. With one function on offer, BFCL ignores the key."""
    if len(offered) == 1:
        return offered[0]
    return key if key in offered else re.sub(r"[ _]\d+$", "", key)


def matcher_of(accepted: Any) -> Any:
    if isinstance(accepted, str):
        letters = [r"['\"]" if c in "'\"" else re.escape(c) for c in re.sub(IGNORED, "", accepted)]
        return {"$regex": f"{IGNORED}*".join([r"(?i)\A", *letters, r"\Z"])}
    if isinstance(accepted, list):
        return [matcher_of(item) for item in accepted]
    if isinstance(accepted, dict):
        return {
            key: one_of(values if isinstance(values, list) else [values]) for key, values in accepted.items()
        }
    return accepted


def one_of(values: list[Any]) -> Any:
    """Each key lists its accepted values, among which "" makes it optional."""
    matcher = {"$one_of": [matcher_of(value) for value in values]}
    return {"$optional": matcher} if "" in values else matcher


def trace_of(question: Record, result: str | list[Record]) -> Trace:
    reply: Record = {"role": "assistant"}
    if isinstance(result, str):
        reply["content"] = result
    else:
        reply["tool_calls"] = [
            {"name": name, "arguments": raw} for call in result for name, raw in call.items()
        ]
    tools = [
        {"name": function["name"].replace(".", "_"), "parameters": json_schema(function["parameters"])}
        for function in functions_of(question)
    ]
    return Trace.model_validate(
        {"messages": [{"role": "user", "content": question["question"]}, reply], "tools": tools}
    )


def json_schema(schema: Any) -> Any:
    """BFCL names Python's types, and sends the models these."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: JSON_TYPES.get(value, value) if key == "type" and isinstance(value, str) else json_schema(value)
        for key, value in schema.items()
    }


def disagreement(sample: Sample, result: Result) -> tuple[str, str] | None:
    """Its kind, and what the side that failed the calls said."""
    if result.outcome == ("fail" if sample.refusal else "pass"):
        return None
    if result.outcome != "pass":
        names = sorted({check.name for check in result.checks if check.status == result.outcome})
        return f"evalkit says {result.outcome} ({', '.join(names)})", result.reason
    assert sample.refusal
    said = str(sample.refusal["error"])
    kinds = re.findall(r"'sub_error_type': '(type_error[^']*)'", said) or [sample.refusal["error_type"]]
    return f"BFCL says fail ({kinds[0]})", said


async def measure(folder: Path, show: bool) -> float:
    settings = Settings()
    agreed: Counter[bool] = Counter()
    kinds: defaultdict[str, list[str]] = defaultdict(list)
    async with Gateway(settings) as gateway:
        scoring = Scoring(settings, gateway)
        for sample in samples(folder):
            found = disagreement(sample, await scoring.score(sample.case, sample.trace, 0))
            agreed[found is None] += 1
            if found:
                kinds[found[0]].append(f"{sample.model} {sample.case.id}: {found[1]}")
    share = agreed[True] / agreed.total()
    print(f"{agreed[True]:,} of {agreed.total():,} verdicts agree: {share:.2%} (target {TARGET:.1%})")
    for kind, lines in sorted(kinds.items()):
        print(f"{len(lines):5}  {kind}")
        for line in lines if show else ():
            print(f"         {line}")
    return share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds bfcl/")
    parser.add_argument("--show", action="store_true", help="print each disagreement")
    options = parser.parse_args()
    raise SystemExit(asyncio.run(measure(options.data / "bfcl", options.show)) < TARGET)


if __name__ == "__main__":
    main()
