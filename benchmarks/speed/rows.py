"""What is measured, and the ratio that evalkit aims for in each row."""

from dataclasses import dataclass, field

from benchmarks.speed.model import AGENT, JUDGE
from benchmarks.speed.timing import Work
from benchmarks.speed.work.shop import AT_ONCE


@dataclass(frozen=True)
class Row:
    title: str
    own: Work
    others: dict[str, Work]
    # The most that evalkit's time may be, as a multiple of another's.
    targets: dict[str, float] = field(default_factory=dict)
    most_megabytes: int | None = None


def rows(scale: float) -> dict[str, Row]:
    instant, judged, large, busy = (max(1, round(cases * scale)) for cases in (10_000, 1_000, 100_000, 200))
    loop = ("--model", AGENT, "--judge-model", JUDGE, "--concurrency", str(AT_ONCE))
    return {
        "instant": Row(
            f"{instant:,} instant cases",
            _evalkit("instant", instant),
            _peers("instant", instant, "pydantic-evals", "inspect-ai"),
            {"pydantic-evals": 1},
        ),
        "model": Row(
            f"{judged:,} cases of three model calls",
            _evalkit("loop", judged, *loop),
            _peers("model", judged, "aiohttp", "pydantic-evals", "inspect-ai"),
            {"aiohttp": 1.4, "pydantic-evals": 0.5},
        ),
        "help": Row(
            "`evalkit --help`, or importing the peer",
            Work("evalkit", ("evalkit", "--help")),
            {
                tool: Work(tool, ("python", "-c", f"import {_module(tool)}"))
                for tool in ("pydantic-evals", "inspect-ai")
            },
            {"pydantic-evals": 1 / 3},
        ),
        "large": Row(
            f"{large:,} instant cases",
            _evalkit("instant", large),
            {f"evalkit on {instant:,}": _evalkit("instant", instant)},
            {f"evalkit on {instant:,}": 11},
            most_megabytes=600,
        ),
        "ray": Row(
            f"{busy:,} CPU-bound cases, `--executor ray`",
            _evalkit("busy", busy, "--executor", "ray"),
            {"evalkit with one worker": _evalkit("busy", busy)},
        ),
    }


def _evalkit(agent: str, cases: int, *options: str) -> Work:
    command = ("evalkit", "run", "cases.jsonl", "--agent", f"with_evalkit:{agent}", *options)
    return Work("evalkit", command, cases, with_model=agent == "loop")


def _peers(kind: str, cases: int, *tools: str) -> dict[str, Work]:
    return {
        tool: Work(tool, ("python", f"with_{_module(tool)}.py", kind), cases, with_model=kind == "model")
        for tool in tools
    }


def _module(tool: str) -> str:
    return tool.replace("-", "_")
