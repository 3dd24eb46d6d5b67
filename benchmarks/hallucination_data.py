"""RAGTruth and UHGEval as labelled traces, split by source, and the figures that are reported on them.

The split is by the parity of a source's number: RAGTruth's `source_id`, or an article's line in UHGEval.
Only the even half may be read or tuned on.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jsonlines

from evalkit.core.trace import Trace
from evalkit.stats.intervals import wilson

HALVES = {"tuning": (0,), "held-out": (1,), "all": (0, 1)}
COLUMNS = ("Texts", "Precision", "Recall", "Right texts flagged", "F1", "Balanced accuracy")

Span = tuple[int, int]


class Sample(NamedTuple):
    """A trial whose answer people have labelled."""

    source: str
    trace: Trace
    hallucinated: bool
    # The words of the answer that are marked as wrong, and those that are marked as right.
    wrong: tuple[Span, ...] = ()
    right: tuple[Span, ...] = ()


def from_record(record: object, answer: str) -> Trace:
    """A trial in which a tool gave `record` and the agent then wrote `answer`."""
    return _trace(
        {"role": "user", "content": "Write an overview from the record."},
        {"role": "assistant", "tool_calls": [{"id": "1", "name": "get_record", "arguments": {}}]},
        {"role": "tool", "tool_call_id": "1", "content": json.dumps(record)},
        {"role": "assistant", "content": answer},
    )


def from_prompt(prompt: str, question: str, answer: str) -> Trace:
    return _trace(
        {"role": "system", "content": prompt},
        {"role": "user", "content": question},
        {"role": "assistant", "content": answer},
    )


def _trace(*messages: dict[str, Any]) -> Trace:
    return Trace.model_validate({"messages": messages})


def data_to_text(data: Path, half: str) -> list[Sample]:
    return list(_ragtruth(data / "ragtruth" / "ragtruth_data2txt.jsonl", half, from_record))


def question_answering(data: Path, half: str) -> list[Sample]:
    def trace(source: dict[str, str], answer: str) -> Trace:
        return from_prompt(f"Answer from these passages.\n\n{source['passages']}", source["question"], answer)

    return list(_ragtruth(data / "ragtruth" / "ragtruth_qa.jsonl", half, trace))


def _ragtruth(file: Path, half: str, trace: Callable[[Any, str], Trace]) -> Iterator[Sample]:
    with jsonlines.open(file) as lines:
        for source in lines:
            for response in source["responses"] if source["source_id"] % 2 in HALVES[half] else ():
                wrong = tuple((label["start"], label["end"]) for label in response["labels"])
                trial = trace(source["source"], response["response"])
                yield Sample(str(source["source_id"]), trial, bool(wrong), wrong)


def chinese_news(data: Path, half: str) -> list[Sample]:
    """For each article, the invented next sentence and the real one. The whole article is the document."""
    with jsonlines.open(data / "uhgeval" / "uhgeval.jsonl") as lines:
        articles = [article for line, article in enumerate(lines) if line % 2 in HALVES[half]]
    samples = []
    for article in articles:
        prompt = f"请根据参考资料回答。\n\n参考资料：\n{article['newsBeginning']}{article['newsRemainder']}"
        invented, real = article["hallucinatedContinuation"].strip(), article["realContinuation"].strip()
        wrong, right = (_keywords(article["annotations"], label, invented) for label in ("不合理", "合理"))
        samples += [
            Sample(article["id"], from_prompt(prompt, "这篇报道还说了什么？", invented), True, wrong, right),
            Sample(article["id"], from_prompt(prompt, "这篇报道还说了什么？", real), False),
        ]
    return samples


def _keywords(annotations: list[str], label: str, answer: str) -> tuple[Span, ...]:
    pairs = (annotation.partition("<sep>")[::2] for annotation in annotations)
    words = (word for word, verdict in pairs if verdict.startswith(label) and word in answer)
    return tuple((answer.index(word), answer.index(word) + len(word)) for word in words)


TASKS = {"data-to-text": data_to_text, "qa": question_answering, "chinese": chinese_news}


def overlaps(span: Span, others: Sequence[Span]) -> bool:
    return any(start < span[1] and span[0] < end for start, end in others)


def share(count: int, total: int) -> str:
    if not total:
        return "none"
    low, high = wilson(count, total)
    return f"{count}/{total} = {count / total:.3f} ({low:.2f} to {high:.2f})"


def figures(samples: Sequence[Sample], flagged: Sequence[bool]) -> tuple[str, ...]:
    """The `COLUMNS`. Balanced accuracy's interval joins the Wilson intervals of its two rates."""
    counts = Counter(zip((sample.hallucinated for sample in samples), flagged, strict=True))
    hits, alarms = counts[True, True], counts[False, True]
    wrong, right = hits + counts[True, False], alarms + counts[False, False]
    rates = [
        (count / total, *wilson(count, total)) for count, total in ((hits, wrong), (right - alarms, right))
    ]
    balanced = sum(rate for rate, _, _ in rates) / 2
    below = sum((rate - low) ** 2 for rate, low, _ in rates) ** 0.5 / 2
    above = sum((high - rate) ** 2 for rate, _, high in rates) ** 0.5 / 2
    return (
        str(len(samples)),
        share(hits, hits + alarms),
        share(hits, wrong),
        share(alarms, right),
        f"{2 * hits / (hits + alarms + wrong):.3f}",
        f"{balanced:.3f} ({balanced - below:.2f} to {balanced + above:.2f})",
    )
