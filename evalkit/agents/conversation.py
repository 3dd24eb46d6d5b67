"""Takes the turns of one trial, and completes its trace with what only the run knows."""

import time
from typing import Any

from evalkit.agents.base import Agent
from evalkit.capture.trial import Trial
from evalkit.core.message import Usage, total_usage
from evalkit.core.trace import Ending, Trace
from evalkit.text.jsontext import fix_surrogates
from evalkit.traces import input_messages
from evalkit.traces.builder import TraceBuilder
from evalkit.traces.events import AgentReturned, TrialEnded, UserTurn
from evalkit.traces.returned import read_returned


class Conversation:
    def __init__(self, agent: Agent, trial: Trial) -> None:
        self._agent = agent
        self._trial = trial
        self._builder = TraceBuilder(agent.watched_tools)
        self._events_read = 0
        self._seconds = 0.0

    @property
    def ending(self) -> tuple[Ending, str]:
        """As the agent itself reported it, if it returned a trace."""
        turns = self._builder.turns
        return (turns[-1].ending, turns[-1].ending_detail) if turns else (Ending.COMPLETED, "")

    async def take_turn(self, input: Any) -> bool:
        """Give the agent an input, and return whether it can go on. A turn that raises keeps its steps."""
        trial, started = self._trial, time.monotonic()
        asked = so_far = input_messages(input)
        trial.log.append(UserTurn(asked))
        if history := trial.history:
            so_far = input_messages([*history, *(message.to_chat() for message in asked)])
        returned = None
        try:
            returned = read_returned(await self._agent.reply(input, trial), so_far)
        finally:
            trial.log.append(AgentReturned(returned or read_returned(None, so_far)))
            self._read_log()
            self._seconds += time.monotonic() - started
        return self.ending[0] is Ending.COMPLETED

    def build_trace(self, ending: Ending, ending_detail: str, **known: Any) -> Trace:
        """End the log, and build the trace. `known` are fields that only the caller can give."""
        trial, turns, calls = self._trial, self._builder.turns, self._trial.model_calls
        trial.log.append(TrialEnded(ending, ending_detail))
        self._read_log()
        answers = calls.answers
        fields = {
            "case": trial.case_id,
            "trial": trial.number,
            "model": self._model(turns[-1].model if turns else None),
            "tools_visible": self._are_tools_visible(),
            "printed": fix_surrogates(trial.printed.read()),
            "replayed": bool(answers) and all(answer.replayed for answer in answers),
            "recording": answers[0].recording if answers else None,
        }
        if len(turns) != 1 or turns[0].seconds is None:
            fields["seconds"] = round(max(0, self._seconds - calls.lost_seconds) + calls.replayed_seconds, 4)
        if trial.missed_calls:
            fields |= {"usage": None, "calls_captured": False}
        elif not turns:
            fields["calls_captured"] = True  # the agent was never asked
        elif not calls.made and turns[-1].usage:
            fields["usage"] = total_usage(map(self._priced_usage, turns))
        return self._builder.build(**fields | known)

    def _read_log(self) -> None:
        for event in self._trial.log.since(self._events_read):
            self._events_read += 1
            self._builder.add(event)
        self._trial.messages = self._builder.messages

    def _model(self, last: str | None) -> str | None:
        """The model that the run was asked to test, only if this trial met it; or else the last turn's."""
        trial, settings = self._trial, self._trial.session.settings
        wanted = settings.tested_model
        if trial.model_calls.reached_model or (trial.model_was_read and wanted and wanted == settings.model):
            return wanted
        is_unmet_swap = settings.swap and settings.swap.old and last == wanted
        return None if is_unmet_swap else last

    def _are_tools_visible(self) -> bool:
        """Model traffic shows no call of an agent that runs its tools with no model asking."""
        session, agent = self._trial.session, self._agent
        if session.has_shown_tools or any(turn.shows_tools for turn in self._builder.turns):
            session.has_shown_tools = True
            return True
        is_reported = agent.reports_calls or self._builder.has_listed_calls or bool(agent.watched_tools)
        return is_reported or not self._trial.model_calls.made

    def _priced_usage(self, turn: Trace) -> Usage | None:
        """The usage that the agent reported, with its cost."""
        if turn.usage is None or turn.usage.cost is not None:
            return turn.usage
        session = self._trial.session
        return session.gateway.prices.add_cost(turn.usage, turn.model or session.settings.model)
