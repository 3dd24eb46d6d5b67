"""The options that several commands share. Most are keys of the settings, under the same name."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from evalkit.errors import UsageError

if TYPE_CHECKING:
    from evalkit.api.pipeline.request import RunRequest

# An option that may be repeated, and whose text is never read as a JSON list.
Repeated = Annotated[tuple[str, ...], Parameter(json_list=False)]
Json = Annotated[bool, Parameter(group="Output", help="Print one JSON object and nothing else.")]
Cases = Annotated[
    list[Path] | None, Parameter(group="Cases", help="A case file or folder (cases/). May be repeated.")
]


@Parameter(name="*", group="Cases")
@dataclass(kw_only=True)
class CaseOptions:
    tag: Repeated = ()
    "Only the cases with this tag. May be repeated."
    case: Repeated = ()
    "Only the case with this id. May be repeated."


@Parameter(name="*", group="Agent")
@dataclass(kw_only=True)
class AgentOptions:
    agent: str | None = None
    "module:object, file.py:object, 'cmd:PROGRAM {input}', or a URL."
    model: str | None = None
    "The model for all of the agent's calls, or OLD=NEW to swap one of several."
    trials: int | None = None
    "Trials of each case: 1 for a run, 5 for a baseline or an ablation."
    timeout: float | None = None
    "Seconds for one trial (300)."
    executor: Literal["local", "ray"] | None = None
    "Where trials run."


@Parameter(name="*", group="Models")
@dataclass(kw_only=True)
class ModelOptions:
    judge_model: str | None = None
    "The judge's model, if it is not the agent's."
    entailment: bool | None = None
    "Check each sentence against the evidence with a local model. Needs the entailment extra."
    entailment_model: str | None = None
    "That model: a name on Hugging Face, or a folder."
    mode: Literal["live", "record", "replay"] | None = None
    "live (default) calls the model; replay uses recordings; record calls it for what is not recorded."
    concurrency: int | None = None
    "Trials at once (8)."
    retries: int | None = None
    "Retries of a failed request (4)."
    max_cost: float | None = None
    "Stop after spending this many US dollars."


@Parameter(name="*", group="Agent")
@dataclass(kw_only=True)
class StartOptions:
    resume: bool = False
    "Go on with the latest unfinished run."
    retry_errors: bool = False
    "Repeat only the latest run's trials that ended in errors."
    dry_run: bool = False
    "Estimate trials, tokens and cost from the baseline, and run nothing."


@Parameter(name="*", group="Gate")
@dataclass(kw_only=True)
class GateOptions:
    gate: Literal["statistical", "exact"] | None = None
    "statistical (default) tells regression from noise; exact is for deterministic agents."
    alpha: float | None = None
    "The share of unchanged runs that may go red (0.05)."
    min_pass_rate: float | None = None
    "A floor for the pass rate, from 0 to 1."


@Parameter(name="*", group="Output")
@dataclass(kw_only=True)
class OutputOptions:
    json: bool = False
    "Print one JSON object and nothing else."
    markdown: Path | None = None
    "Write a summary for a pull request to this file."
    junit: Path | None = None
    "Write JUnit XML to this file."
    csv: Path | None = None
    "Write one row for each trial to this file."


BaselineFolder = Annotated[
    Path | None, Parameter(group="Gate", help="The baseline's folder (reports/baseline, if it exists).")
]


def settings_in(*groups: AgentOptions | ModelOptions | GateOptions | None) -> dict[str, Any]:
    return {key: value for group in groups if group for key, value in vars(group).items()}


def make_request(
    options: dict[str, Any],
    case_options: CaseOptions | None,
    start_options: StartOptions | None = None,
    shard: str | None = None,
) -> "RunRequest":
    from evalkit.api.pipeline.request import RunRequest

    case_options, start_options = case_options or CaseOptions(), start_options or StartOptions()
    return RunRequest(
        options,
        tags=case_options.tag,
        ids=case_options.case,
        shard=None if shard is None else _shard(shard),
        resume=start_options.resume,
        retry_errors=start_options.retry_errors,
        progress=True,
    )


def _shard(text: str) -> tuple[int, int]:
    which, _, count = text.partition("/")
    if not (which.isdecimal() and count.isdecimal() and len(text) < 20):
        raise UsageError(f"--shard {text}: write it as 2/8, for the second of eight")
    return int(which), int(count)
