"""The turns of one trial, joined into its trace as they are taken."""

import time
from dataclasses import replace
from typing import Any

from evalkit.agents.base import Agent
from evalkit.agents.turn import turn_trace
from evalkit.capture.trial import Trial
from evalkit.core.message import Message
from evalkit.core.trace import Ending, Trace
from evalkit.core.usage import Usage, total_usage
from evalkit.traces import trace_from

# Stands for a content filter's refusal in a turn with no other reply, so that steps and tokens are known.
_FILTERED = Message(
    role="assistant", finish_reason="content_filter", usage=Usage(input_tokens=0, output_tokens=0, cost=0)
)


class Conversation:
    def __init__(self, agent: Agent, trial: Trial) -> None:
        self._agent = agent
        self._trial = trial
        self._turns: list[Trace] = []
        self._turn_starts: list[int] = []
        self._seconds = 0.0
        self._marked_tools: tuple[str, ...] | None = None
        # The agent gave its own account of its calls, beside what its model traffic showed.
        self._has_reported = False

    @property
    def ending(self) -> tuple[Ending, str]:
        """As the agent itself reported it, if it returned a trace."""
        return (
            (self._turns[-1].ending, self._turns[-1].ending_detail) if self._turns else (Ending.COMPLETED, "")
        )

    async def take_turn(self, input: Any) -> None:
        """A turn that raises still leaves its steps in the trace."""
        trial, started = self._trial, time.monotonic()
        marks = len(trial.model_calls.made), len(trial.model_calls.answers), len(trial.tool_runs)
        try:
            returned = await self._agent.reply(input, trial)
            self._add(input, returned, *marks)
        except BaseException:
            self._add(input, None, *marks)
            raise
        finally:
            self._seconds += time.monotonic() - started

    def trace(self, **known: Any) -> Trace:
        """`known` are fields that only the caller can give, such as the ending."""
        trial, turns, calls = self._trial, self._turns, self._trial.model_calls
        answers = calls.answers
        last = turns[-1] if turns else Trace(messages=(), calls_captured=False)
        tools = {tool["function"]["name"]: tool for turn in turns for tool in turn.tools or ()}
        measured = max(0, self._seconds - calls.lost_seconds) + calls.replayed_seconds
        fields = {
            "case": trial.case_id,
            "trial": trial.number,
            "messages": tuple(trial.messages),
            "tools": tuple(tools.values()) if tools else last.tools,
            "state": next((turn.state for turn in reversed(turns) if turn.state is not None), None),
            "usage": None if trial.missed_calls else total_usage(map(self._priced_usage, turns)),
            "seconds": round(measured, 4) if len(turns) != 1 or last.seconds is None else last.seconds,
            "model": self._model(last),
            "calls_captured": not trial.missed_calls and all(turn.calls_captured for turn in turns),
            "marked_tools": self._marked_tools or last.marked_tools,
            "tools_visible": self._are_tools_visible(),
            "steps_captured": all(turn.steps_captured for turn in turns),
            "turn_starts": tuple(self._turn_starts) if len(turns) > 1 or answers else last.turn_starts,
            "operations": tuple(operation for turn in turns for operation in turn.operations),
            "replayed": bool(answers) and all(answer.replayed for answer in answers),
            "recording": answers[0].recording if answers else None,
        }
        return last.model_copy(update=fields | known)

    def _add(
        self, input: Any, returned: Any, calls_before: int, replies_before: int, runs_before: int
    ) -> None:
        trial = self._trial
        calls = trial.model_calls.made[calls_before:]
        exchanges = [call.exchange for call in calls]
        if calls and all(call.error and call.error.filtered for call in calls):
            exchanges[-1] = replace(exchanges[-1], reply=_FILTERED)
        runs = [
            replace(run, after_replies=run.after_replies - replies_before)
            for run in trial.tool_runs[runs_before:]
        ]
        turn = turn_trace(input, trial.history, returned, exchanges, runs)
        if exchanges and not isinstance(returned, str | None):
            self._has_reported |= trace_from(returned, input).calls_captured
        if not turn.calls_captured and (runs or self._agent.watched_tools):
            # Its tools report themselves, so no run means no call. Its model's replies went unseen.
            self._marked_tools = tuple(
                sorted({*self._agent.watched_tools, *(r.name for r in trial.tool_runs)})
            )
            turn = turn.model_copy(update={"calls_captured": True, "steps_captured": False})
        prompts = {message.text for message in trial.messages if message.role == "system"}
        self._turn_starts.append(len(trial.messages))
        trial.messages += [m for m in turn.messages if m.role != "system" or m.text not in prompts]
        self._turns.append(turn)

    def _model(self, last: Trace) -> str | None:
        """The model that the run was asked to test, only if this trial met it; or else the last one."""
        trial, settings = self._trial, self._trial.session.settings
        wanted = settings.tested_model
        if trial.model_calls.reached_model or (trial.model_was_read and wanted and wanted == settings.model):
            return wanted
        is_unmet_swap = settings.swap and settings.swap.old and last.model == wanted
        return None if is_unmet_swap else last.model

    def _are_tools_visible(self) -> bool:
        """Model traffic shows no call of an agent that runs its tools with no model asking."""
        trial, session = self._trial, self._trial.session
        session.has_shown_tools |= any(turn.shows_tools for turn in self._turns)
        is_reported = self._agent.reports_calls or self._has_reported or bool(self._agent.watched_tools)
        return session.has_shown_tools or is_reported or not trial.model_calls.made

    def _priced_usage(self, turn: Trace) -> Usage | None:
        if turn.usage is None or turn.usage.cost is not None or self._trial.model_calls.made:
            return turn.usage
        session = self._trial.session
        return session.gateway.prices.priced(turn.usage, turn.model or session.settings.model)
