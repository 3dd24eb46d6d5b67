"""`evalkit compare`: run a suite on several models, endpoints, prompts or agents, or compare stored runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from evalkit.api.pairwise import PairwiseJudging
from evalkit.api.pipeline.plan import Plan, plan_new_run
from evalkit.api.pipeline.prompts import UNSEEN, read_prompt
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.pipeline.variants import Announce, VariantRunner, new_folder, pin_other_models
from evalkit.api.settings import load_settings
from evalkit.core.settings import ModelSettings, Settings
from evalkit.errors import UsageError, collect_problems
from evalkit.files.disk import save
from evalkit.llm.endpoint import Endpoint, is_same_endpoint
from evalkit.report.comparison import Comparison
from evalkit.report.comparison_output import comparison_page
from evalkit.report.variant import Variant
from evalkit.store import StoredRun, find_run, open_run
from evalkit.text.words import plural

# A variant's own values for some of `model`, `base_url`, `api_key_env`, `agent` and `prompt`.
Choice = dict[str, str]


def compare_variants(
    request: RunRequest,
    given: Mapping[str, Sequence[str]],
    announce: Announce = lambda _: None,
    *,
    pairwise: bool = False,
    rubric: str | None = None,
) -> Comparison:
    """A key with one value holds for every variant. The values of the other keys go together in order.

    With `pairwise`, the judge also chooses between their answers, by `rubric` if one is named.
    """
    choices = _choices(given)
    varied = [key for key, values in given.items() if len(set(values)) > 1]
    urls_differ = "base_url" in varied
    names = _distinct([_name(choice, varied) for choice in choices])
    prompts = [read_prompt(Path(choice["prompt"])) for choice in choices if "prompt" in choice]
    requests, settings, cases = _plan_variants(request, choices, urls_differ=urls_differ)
    judging = (
        PairwiseJudging(load_settings(request.root, **requests[0].options), rubric) if pairwise else None
    )
    trials = settings.trials or 1
    announce(
        f"{plural(len(choices) * cases * trials, 'trial')}: {len(choices)} variants, "
        f"{plural(cases, 'case')}, {plural(trials, 'trial')} of each."
    )
    folder = new_folder(settings, "comparisons")
    runner = VariantRunner(folder, trials, announce)
    for place, (name, each) in enumerate(zip(names, requests, strict=True)):
        if not prompts or prompts[place].strip() == prompts[0].strip():
            runner.run(name, each, checks_endpoint=urls_differ)
        elif runner.find_uses(prompts[0]):
            runner.run_with_prompt(name, each, prompts[0], prompts[place], checks_endpoint=urls_differ)
        else:
            runner.skip(name, f"Not run: the first --prompt, {choices[0]['prompt']}, {UNSEEN}.")
    comparison = Comparison(runner.variants, folder / "report.html")
    paid = [result for variant in runner.variants for result in variant.results]
    return _write_report(judging.add_contests(comparison, announce, paid) if judging else comparison)


def compare_runs(
    names: Sequence[str],
    settings: Settings,
    announce: Announce = lambda _: None,
    *,
    pairwise: bool = False,
    rubric: str | None = None,
) -> Comparison:
    """Compare stored runs or baselines, without writing to their folders."""
    if len(names) < 2:
        raise UsageError("name two runs or more to compare; `evalkit history` lists them")
    runs = [open_run(find_run(settings.runs_folder, name)) for name in names]
    variants = [
        Variant(name, stored, _doubts(stored)) for name, stored in zip(_run_names(runs), runs, strict=True)
    ]
    comparison = Comparison(variants, new_folder(settings, "comparisons") / "report.html")
    if not comparison.case_ids:
        raise UsageError(
            "these runs have no case in common that is asked and scored alike", *comparison.notes
        )
    if pairwise:
        comparison = PairwiseJudging(settings, rubric).add_contests(comparison, announce)
    return _write_report(comparison)


def _choices(given: Mapping[str, Sequence[str]]) -> list[Choice]:
    given = {key: values for key, values in given.items() if values}
    count = max(map(len, given.values()), default=0)
    if count < 2:
        raise UsageError(
            "nothing to compare: give --model, --base-url, --prompt or --agent twice or more, "
            "or name two finished runs"
        )
    if uneven := [key for key, values in given.items() if len(values) not in (1, count)]:
        raise UsageError(
            f"--{uneven[0].replace('_', '-')} is given {len(given[uneven[0]])} times for {count} variants: "
            "give it once for them all, or once for each"
        )
    urls, keys = given.get("base_url", ()), given.get("api_key_env", ())
    if len(keys) == 1 and keys[0] and not all(is_same_endpoint(url, urls[0]) for url in urls):
        raise UsageError("a key goes only to its own endpoint: give --api-key-env once for each --base-url")
    if len(given.get("prompt", ())) == 1:
        raise UsageError("give --prompt once for each variant, beginning with the file that the agent uses")
    return [{key: values[place % len(values)] for key, values in given.items()} for place in range(count)]


def _plan_variants(
    request: RunRequest, choices: Sequence[Choice], *, urls_differ: bool
) -> tuple[list[RunRequest], Settings, int]:
    """Check every variant. Return their requests, the first one's settings, and the number of cases."""
    options = [request.options | {k: v for k, v in choice.items() if k != "prompt"} for choice in choices]
    project = load_settings(request.root, **request.options)
    options = [each | key for each, key in zip(options, _keys(project, choices), strict=True)]
    all_settings = [load_settings(request.root, **each) for each in options]
    shared = pin_other_models(all_settings[0], project)
    requests = [replace(request, options=each | shared) for each in options]
    problems, cases = list[str](), 0
    for each in requests:
        with collect_problems(problems), plan_new_run(each) as plan:
            cases = len(plan.suite.cases)
            problems += _recording_problems(plan, all_settings)
            if not plan.settings.api_key_env:
                problems += plan.gateway.problems(Endpoint.of(plan.settings))
    if problems:
        raise UsageError(*dict.fromkeys(problems))
    return requests, all_settings[0], cases


def _keys(project: Settings, choices: Sequence[Choice]) -> list[Choice]:
    """A variant that names an endpoint and no key gets the key that the project has for it, if any."""
    return [
        {"api_key_env": Endpoint.of(project, ModelSettings(base_url=choice["base_url"])).key_variable}
        if "base_url" in choice and "api_key_env" not in choice
        else {}
        for choice in choices
    ]


def _recording_problems(plan: Plan, variants: Sequence[Settings]) -> list[str]:
    """Recordings of version 1 would answer for both endpoints of one model."""
    endpoints = {Endpoint.of(each).base_url for each in variants if each.model == plan.settings.model}
    recordings = plan.gateway.recordings
    if len(endpoints) > 1 and recordings and any(each.version == 1 for each in recordings.earlier):
        return [
            "some recordings are from a release that did not note their endpoint, so one endpoint would be "
            "given the other's replies: delete them and record again, or use --mode live"
        ]
    return []


def _name(choice: Choice, varied: Sequence[str]) -> str:
    """Name a variant by the values that set it apart."""
    spelled = dict(choice)
    if "base_url" in choice:
        # Without a password or a query, either of which may be a key.
        address = urlsplit(choice["base_url"])
        spelled["base_url"] = address.netloc.rpartition("@")[2] + address.path.rstrip("/").removesuffix("/v1")
    keys = [key for key in varied if key != "api_key_env"] or varied or list(choice)[:1]
    return " · ".join(spelled[key] for key in keys)


def _run_names(runs: Sequence[StoredRun]) -> list[str]:
    """Name runs by variant, model, agent or folder: the first of these that tells them all apart."""
    snapshots = [stored.run.snapshot for stored in runs]
    for names in (
        [stored.setup.variant for stored in runs],
        [snapshot.model or ", ".join(snapshot.models_seen) for snapshot in snapshots],
        [snapshot.agent for snapshot in snapshots],
    ):
        if all(names) and len(set(names)) == len(runs):
            return list(map(str, names))
    return _distinct([stored.folder.resolve().name for stored in runs])


def _distinct(names: Sequence[str]) -> list[str]:
    return [f"{name} ({place})" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]


def _doubts(stored: StoredRun) -> tuple[str, ...]:
    is_finished = stored.is_baseline or stored.decision is not None
    return (*stored.run.snapshot.doubts, *([] if is_finished else ["This run has not finished."]))


def _write_report(comparison: Comparison) -> Comparison:
    save(comparison.report_path, comparison_page(comparison))
    return comparison
