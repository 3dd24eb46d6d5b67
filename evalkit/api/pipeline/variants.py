"""Runs variants of one suite in turn, and keeps their runs apart from the project's own."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from evalkit.api.pipeline.finish import finish_run, gate_run
from evalkit.api.pipeline.plan import Plan, plan_new_run
from evalkit.api.pipeline.prompts import find_uses, make_swap, texts_sent, took_effect, unmask_lines
from evalkit.api.pipeline.request import RunRequest
from evalkit.api.pipeline.run_jobs import run_jobs
from evalkit.api.pipeline.start import jobs_left
from evalkit.api.settings import load_settings
from evalkit.core.settings import ModelSettings, Settings
from evalkit.errors import Undecided
from evalkit.llm.endpoint import Endpoint, is_same_endpoint
from evalkit.report.html.page import write_html
from evalkit.report.variant import Variant
from evalkit.run.spending import Spending
from evalkit.store import RunSetup, RunWriter, StoredRun
from evalkit.store.layout import new_id

Announce = Callable[[str], None]


def new_folder(settings: Settings, kind: str) -> Path:
    """A folder for a set of variants. It is two levels down, so they are not listed as runs."""
    return settings.runs_folder / kind / new_id()


def pin_other_models(first: Settings, project: Settings) -> dict[str, Any]:
    """Options that keep the judges and the simulated user the same for every variant."""

    def pin(own: ModelSettings) -> dict[str, Any]:
        # One with an address or a key of its own stays as the project has it.
        endpoint, firsts = Endpoint.of(project, own), Endpoint.of(first)
        has_no_key_there = not endpoint.key_variable and is_same_endpoint(endpoint.base_url, firsts.base_url)
        if has_no_key_there or not (own.base_url or own.api_key_env):
            endpoint = firsts
        where = {"base_url": endpoint.add_query(endpoint.base_url)} if endpoint.is_set else {}
        return {"model": own.model or first.model, "api_key_env": endpoint.key_variable, **where}

    judge = first.judge
    others = {
        "panel": [member.model_dump() | pin(member) for member in judge.panel],
        "steps": judge.steps and pin(judge.steps),
    }
    return {"judge": pin(judge) | others, "user": pin(first.user)}


class VariantRunner:
    """Runs variants, each with the first as its baseline."""

    def __init__(self, folder: Path, trials: int, announce: Announce) -> None:
        self.variants: list[Variant] = []
        self._folder = folder
        self._trials = trials
        self._announce = announce

    def run(self, name: str, request: RunRequest, *, checks_endpoint: bool = False) -> Variant:
        self._announce(f"Running {name}")
        if limit := load_settings(request.root, **request.options).max_cost:
            earlier = (result for each in self.variants for result in each.results)
            if (left := limit - Spending(limit, earlier).spent) <= 0:
                return self.skip(name, f"Not run: the variants before it used up --max-cost ${limit:g}.")
            request = replace(request, options=request.options | {"max_cost": left})
        with plan_new_run(request) as plan, self._open_writer(name, plan) as writer:
            run_jobs(plan, writer, jobs_left(plan, writer.stored))
            doubts = [*_swap_doubts(plan, writer.stored)]
            if checks_endpoint:
                doubts += _endpoint_doubts(plan.settings, plan.gateway.agent_urls)
            return self._keep(self._finish(name, plan, writer, doubts))

    def run_with_prompt(
        self, name: str, request: RunRequest, old: str, new: str, *, checks_endpoint: bool = False
    ) -> Variant:
        """`old` is the prompt that the agent sent in the first variant, and `new` the one to send instead."""
        try:
            swap = make_swap(old, new, self.find_uses(old))
        except Undecided as error:
            return self.skip(name, str(error))
        return self.run(name, replace(request, prompt_swap=swap), checks_endpoint=checks_endpoint)

    def skip(self, name: str, why: str) -> Variant:
        return self._keep(Variant(name, None, (why,)))

    def find_uses(self, prompt: str) -> list[str]:
        """The texts that the first variant made from the prompt, with the prompt's secrets put back."""
        return find_uses(prompt, {unmask_lines(text, prompt) for text in self._sent_at_first})

    @cached_property
    def _sent_at_first(self) -> set[str]:
        return texts_sent(self.variants[0].stored) if self.variants[0].stored else set()

    def _keep(self, variant: Variant) -> Variant:
        self.variants.append(variant)
        return variant

    def _open_writer(self, name: str, plan: Plan) -> RunWriter:
        # A folder each, or a variant's report would draw the others as its trend.
        folder = self._folder / str(len(self.variants) + 1)
        setup = RunSetup(variant=name, cases=[str(path) for path in plan.request.options.get("cases") or ()])
        run = plan.new_run(self._trials)
        return RunWriter.create(folder, run, plan.suite.cases, plan.gateway.redactor, setup)

    def _finish(self, name: str, plan: Plan, writer: RunWriter, doubts: Sequence[str]) -> Variant:
        stored, first = writer.stored, self.variants[0].stored if self.variants else None
        # A variant cannot be resumed.
        own = [doubt.removesuffix(" Go on with --resume.") for doubt in stored.run.snapshot.doubts]
        writer.update(stored.run.snapshot.model_copy(update={"doubts": (*own, *doubts)}))
        decision = gate_run(stored, first, plan.settings, can_rerun=False)
        role = f"Its baseline is `{self.variants[0].name}`." if first else "The others are set against it."
        label = f"This is the variant `{name}`, and not a run of the project as it stands. {role}"
        # The gate's own notes would advise on a baseline that does not exist.
        note = "A command that runs a case again uses the project's own prompt and endpoint."
        labelled = decision.model_copy(update={"reasons": (label, *decision.reasons), "notes": (note,)})
        view = finish_run(writer, labelled, first)
        if view.report_path:
            # The comparison is worth giving even without a link to this page.
            with suppress(OSError):
                write_html(view, view.report_path)
        return Variant(plan.gateway.redactor.mask_text(name), stored, stored.run.snapshot.doubts)


def _swap_doubts(plan: Plan, stored: StoredRun) -> Iterable[str]:
    swap = plan.request.prompt_swap
    if swap and not took_effect(swap, {unmask_lines(text, *swap) for text in texts_sent(stored)}):
        yield (
            "The other prompt reached no model, so this run says nothing about it. The agent must make its "
            "calls where evalkit sees them."
        )


def _endpoint_doubts(settings: Settings, addresses: set[str]) -> Iterable[str]:
    base_url = Endpoint.of(settings).base_url
    if not any(address.startswith(f"{base_url}/") for address in addresses):
        yield (
            "The agent sent nothing to this --base-url, so this run says nothing about it. The agent must "
            "use ctx.client, or leave its own client's address unset."
        )
