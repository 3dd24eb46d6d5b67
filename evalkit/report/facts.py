"""Sentences about how a run was made, which a reader needs in order to weigh its figures."""

from collections.abc import Sequence

from evalkit.core.jsontext import to_json
from evalkit.core.usage import Usage, total_usage
from evalkit.core.words import plural, shorten
from evalkit.report.view import RunView
from evalkit.report.wording import money, tally_text


def size_text(view: RunView) -> str:
    """Such as "40 cases, 40 trials: 38 passed, 2 failed. 9 reruns stay out of the rates."."""
    tally, cases = view.figures.tally, view.run.cases.values()
    text = f"{plural(len(cases), 'case')}, {plural(tally.trials, 'trial')}: {tally_text(tally)}."
    if reruns := sum(len(case.results) for case in cases) - tally.trials:
        text += f" Not counted in the rates: {plural(reruns, 'rerun')} of suspect cases."
    if unrun := sum(not case.results for case in cases):
        text += f" {plural(unrun, 'case')} did not run."
    return text


def replay_text(view: RunView) -> str | None:
    results = view.run.results
    replayed = sum(result.replayed for result in results)
    if not replayed:
        return None
    share = "Every trial was" if replayed == len(results) else f"{replayed:,} of {len(results):,} trials were"
    return f"{share} replayed from recordings: the model's replies are old ones, not new samples."


def facts(view: RunView) -> dict[str, str]:
    """What was tested and what it used, by label. What does not apply is left out."""
    snapshot, results = view.run.snapshot, view.run.results
    judge_usage = [result.judge_usage for result in results if result.judge_usage]
    user_usage = [result.simulated_user_usage for result in results if result.simulated_user_usage]
    found = {
        "Agent": snapshot.agent or "recorded traces",
        "Model": ", ".join(snapshot.models_seen) or snapshot.model,
        "Parameters": shorten(to_json(snapshot.params), 300) if snapshot.params else None,
        "Captured": _captured_text(view) if results else None,
        "Agent used": usage_text([result.usage for result in results]),
        "Judge": _judge_text(view),
        "Judge used": usage_text(judge_usage) if judge_usage else None,
        "Simulated user used": usage_text(user_usage) if user_usage else None,
    }
    return {label: text for label, text in found.items() if text}


def usage_text(parts: Sequence[Usage | None]) -> str:
    known = [part for part in parts if part]
    if (total := total_usage(known)) is None:
        return "tokens unknown, cost unknown"
    cost = "cost unknown" if total.cost is None else money(total.cost)
    split = f"{total.input_tokens:,} in, {total.output_tokens:,} out"
    text = f"{plural(total.total_tokens, 'token')} ({split}), {cost}"
    if len(known) < len(parts):
        return f"{text} in {len(known):,} of {len(parts):,} trials; unknown in the rest"
    return text


def _judge_text(view: RunView) -> str | None:
    if (judge := view.run.snapshot.judge) is None:
        return None
    models = ", ".join(judge.models)
    if judge.kappa is None:
        return f"{models}; not calibrated since it last changed (see `evalkit judge calibrate`)"
    return f"{models}; calibrated, kappa {judge.kappa:.2f}"


def _captured_text(view: RunView) -> str:
    snapshot, results = view.run.snapshot, view.run.results
    trials = {
        "tool calls": sum(result.calls_captured for result in results),
        "prompt": len(results) * bool(snapshot.prompts),
        "tool definitions": len(results) * bool(snapshot.tools),
        "token usage": sum(result.usage is not None for result in results),
    }
    seen = [
        name if count == len(results) else f"{name} in {count:,} of {len(results):,} trials"
        for name, count in trials.items()
        if count
    ]
    unseen = [name for name, count in trials.items() if not count]
    return (", ".join(seen) or "the answer only") + (f"; not captured: {', '.join(unseen)}" if unseen else "")
