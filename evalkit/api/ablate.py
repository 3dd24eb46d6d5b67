"""`evalkit ablate`: run the suite with the whole prompt, and again without each of its rules."""

from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

from evalkit.api.dry_run import Forecast, forecast
from evalkit.api.pipeline.plan import plan_new_run
from evalkit.api.pipeline.prompts import UNSEEN, Rule, read_prompt, split_rules
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.pipeline.variants import Announce, VariantRunner, new_folder
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.files.disk import display_path, save
from evalkit.report.ablation import Ablation, LeftOut, ablation_page
from evalkit.report.variant import Variant
from evalkit.secrets import Redactor
from evalkit.text.words import plural

# The fewest with which one case can be shown to depend on one rule, among many of both.
_TRIALS = 5


@dataclass(frozen=True)
class AblationPlan:
    request: RunRequest
    settings: Settings
    redactor: Redactor
    path: Path
    prompt: str
    rules: list[Rule]
    cases: int

    @property
    def trials(self) -> int:
        """How many trials each case gets in each run."""
        return self.settings.trials or _TRIALS

    @property
    def size(self) -> str:
        return (
            f"{plural((len(self.rules) + 1) * self.cases * self.trials, 'trial')}: the whole prompt and "
            f"{plural(len(self.rules), 'rule')} left out in turn, {plural(self.cases, 'case')}, "
            f"{plural(self.trials, 'trial')} of each."
        )

    def forecast(self) -> Forecast:
        one, runs = forecast(self.request, _TRIALS), len(self.rules) + 1
        tokens, cost = one.tokens and one.tokens * runs, one.cost and one.cost * runs
        return Forecast(one.cases, one.trials * runs, tokens, cost, one.cases_measured)


def plan_ablation(path: Path, request: RunRequest) -> AblationPlan:
    prompt = read_prompt(path)
    if not (rules := split_rules(prompt)):
        raise UsageError(f"{display_path(path)}: holds only headings, and no rule or paragraph to leave out")
    with plan_new_run(request) as plan:
        cases = len(plan.suite.cases)
    return AblationPlan(request, plan.settings, plan.gateway.redactor, path, prompt, rules, cases)


def ablate(plan: AblationPlan, announce: Announce = lambda _: None) -> Ablation:
    announce(plan.size)
    folder = new_folder(plan.settings, "ablations")
    runner = VariantRunner(folder, plan.trials, announce)
    whole = runner.run("the whole prompt", plan.request)
    why_not = _reason_to_skip(plan, whole, runner)
    tokens_with, left_out = _first_request_tokens(whole), []
    for number, rule in enumerate(plan.rules, 1):
        name = f"without rule {number} of {len(plan.rules)}"
        if why_not:
            variant = runner.skip(name, why_not)
        else:
            variant = runner.run_with_prompt(name, plan.request, plan.prompt, rule.without)
        text = plan.redactor.mask_text(rule.text)
        left_out.append(LeftOut(rule.line, text, variant, _tokens_saved(tokens_with, variant)))
    ablation = Ablation(display_path(plan.path), whole, left_out, plan.settings, folder / "report.html")
    save(ablation.report_path, ablation_page(ablation))
    return ablation


def _reason_to_skip(plan: AblationPlan, whole: Variant, runner: VariantRunner) -> str | None:
    """Why running without each rule would be a waste, if it would."""
    if whole.doubts:
        return f"Not run, since the run with the whole prompt is in doubt. {whole.doubts[0]}"
    if whole.stored and all(result.outcome == "error" for result in whole.stored.run.results):
        return f"Not run, since the whole prompt gave nothing to go by. {whole.errors_text}"
    if not runner.find_uses(plan.prompt):
        return f"Not run: the text of {display_path(plan.path)} {UNSEEN}."
    return None


def _first_request_tokens(variant: Variant) -> dict[str, int]:
    """The input tokens of each case's first request. Later requests differ for other reasons too."""
    stored, sizes = variant.stored, {}
    for case in stored.run.cases.values() if stored else ():
        trace = stored and case.results and stored.trace(case.id, case.results[0].trial)
        replies = [step.message for step in trace.steps if not step.message.by_code] if trace else []
        if replies and replies[0].usage:
            sizes[case.id] = replies[0].usage.input_tokens
    return sizes


def _tokens_saved(tokens_with: dict[str, int], without: Variant) -> int | None:
    saved = [
        tokens_with[case] - size
        for case, size in _first_request_tokens(without).items()
        if case in tokens_with
    ]
    # No text is free: with no saving, the rule is in a later request, or the counts are not real.
    return tokens if saved and not without.doubts and (tokens := median_low(saved)) > 0 else None
