"""One agent run from the spans of one trace."""

from collections.abc import Sequence
from typing import Any

from evalkit.core.jsontext import as_text
from evalkit.core.message import Message
from evalkit.core.trace import Ending, Operation, Trace
from evalkit.core.usage import total_usage
from evalkit.traces.builder import build_trace
from evalkit.traces.events import (
    AgentAnswered,
    Event,
    ModelReplied,
    Reply,
    Request,
    ToolCalled,
    ToolReturned,
    TrialEnded,
)
from evalkit.traces.spans.facts import AGENT, CHAIN, MODEL, REPEAT, TOOL
from evalkit.traces.spans.leftovers import unread_in_spans
from evalkit.traces.spans.payloads import answer_in, question_in
from evalkit.traces.spans.repeats import merge_repeats
from evalkit.traces.spans.span import Span
from evalkit.traces.spans.steps import Turn, claim_calls, model_turns, retold_turns
from evalkit.traces.spans.tool_facts import call_of, result_of
from evalkit.traces.spans.tree import Branch, grow


def read_run(spans: Sequence[Span]) -> Trace | None:
    """None where the spans show no model call, nothing that could be a tool call, and no agent's answer."""
    branches = grow(spans)
    merge_repeats(branches)
    run = _Run(branches)
    return run.trace() if run.turns or run.tools or any(unread_in_spans(branches, ())) else None


class _Run:
    def __init__(self, branches: list[Branch]) -> None:
        self.branches = branches
        self.tools = [branch for branch in branches if branch.facts.kind == TOOL]
        self.turns = model_turns(branches)
        self.has_model_spans = bool(self.turns)
        # The agents and chains that are inside no other: they hold what the user asked and was told.
        self.outermost = [b for b in branches if _tells(b) and not any(map(_encloses, b.ancestors()))]
        if not self.has_model_spans:
            for teller in self.outermost:
                self.turns += retold_turns(teller, _output(teller), self.tools)
        self.claims = claim_calls(self.turns, self.tools)
        actors = [*(turn.branch for turn in self.turns), *self.tools]
        self.several_agents = len({_agent(branch) for branch in actors} - {None}) > 1
        self.events: list[Event] = []
        self.requests: dict[Turn, Request] = {}
        self.running: dict[Branch, ToolCalled] = {}

    def trace(self) -> Trace:
        self._open()
        for _, _, happening in sorted(self._timeline(), key=lambda entry: entry[:2]):
            if isinstance(happening, Turn):
                self._finish_tools(happening.start, happening.branch)
                self._reply(happening)
            else:
                self._finish_tools(happening.span.start, happening)
                self._begin(happening)
        self._finish_tools(None, None)
        self._close()
        offered = {tool["function"]["name"] for b in self.branches for tool in b.facts.tools or ()}
        trace = build_trace([*self.events, *unread_in_spans(self.branches, offered), self._ending()])
        return Trace.model_validate(dict(trace) | self._measures(trace))

    def _timeline(self) -> list[tuple[int, int, Turn | Branch]]:
        others = [b for b in self.branches if b.facts.kind not in (None, MODEL, AGENT, REPEAT)]
        rank = {branch: index for index, branch in enumerate(self.branches)}
        timeline: list[tuple[int, int, Turn | Branch]] = []
        for turn in self.turns:
            timeline.append((turn.start, rank[turn.branch] if self.has_model_spans else -1, turn))
        for branch in others:
            # A tool comes after the reply that called it, whatever the clocks say.
            after = rank[self.claims[branch][0].branch] if branch in self.claims else -1
            timeline.append((branch.span.start, max(rank[branch], after), branch))
        return timeline

    def _open(self) -> None:
        """The prompt and the question come first, even where a tool ran before any model call."""
        first = next((turn.branch for turn in self.turns if turn.branch.facts.prompt), None)
        asked = _sent(first) if first else []
        if not any(message.role == "user" for message in asked) and self.outermost:
            facts = self.outermost[0].facts
            asked = [*(facts.system or ()), *asked, *(facts.prompt or question_in(facts.input))]
        until = max((index + 1 for index, message in enumerate(asked) if message.role == "user"), default=0)
        offered = [tool for b in self.branches if b.facts.kind == AGENT for tool in b.facts.tools or ()]
        self.events.append(Request(tuple(asked[:until]), tuple(offered)))

    def _reply(self, turn: Turn) -> None:
        branch, facts = turn.branch, turn.branch.facts
        is_model = facts.kind == MODEL
        request = Request(tuple(_sent(branch)) if is_model else (), facts.tools or (), facts.model)
        self.events.append(request)
        if is_model and branch.failed and facts.usage is None:
            return
        said = turn.message or Message(role="assistant")
        fields = vars(said) | {"tool_calls": turn.calls, "name": self._name(branch), "hosted": turn.before}
        if is_model:
            fields |= {"usage": facts.usage, "seconds": branch.seconds, "model": facts.model}
            fields["finish_reason"] = said.finish_reason or facts.finish_reason
        self.requests[turn] = request
        self.events.append(ModelReplied(request, Reply.model_validate(fields)))

    def _begin(self, branch: Branch) -> None:
        facts = branch.facts
        if facts.kind == TOOL:
            turn, position = self.claims.get(branch, (None, 0))
            asked_by = (self.requests[turn], position) if turn else None
            self.running[branch] = ToolCalled(call_of(facts), asked_by, not asked_by, self._name(branch))
            self.events.append(self.running[branch])
        else:
            # A chain's output may be the model's own words, which must not pass for something retrieved.
            told = None if facts.kind == CHAIN or branch.children else facts.output
            output = facts.error if told is None else as_text(told)
            self.events.append(
                Operation(name=branch.span.name, kind=facts.kind, output=output, seconds=branch.seconds)
            )

    def _finish_tools(self, now: int | None, at: Branch | None) -> None:
        """Add the results of the tools that have ended, which leaves out a sub-agent's own caller."""
        ended = [tool for tool in self.running if now is None or tool.span.end <= now]
        for tool in sorted(ended, key=lambda tool: tool.span.end):
            if at is None or tool not in at.ancestors():
                called = self.running.pop(tool)
                if result := result_of(tool.facts):
                    self.events.append(ToolReturned(called, result.content, result.is_error, tool.seconds))

    def _close(self) -> None:
        """The answer is what the agent gave back, where its code made that out of the last reply."""
        if not self.has_model_spans:
            return
        last = self.turns[-1]
        teller = next((branch for branch in self.outermost if branch in last.branch.ancestors()), None)
        given = [
            m.text for m in (_output(teller) if teller else ()) if m.role == "assistant" and m.text.strip()
        ]
        said = [turn.message.text for turn in self.turns if turn.message and turn.message.text.strip()]
        if given and (not said or given[-1].split() != said[-1].split()):
            self.events.append(AgentAnswered(given[-1]))

    def _name(self, branch: Branch) -> str | None:
        return _agent(branch) if self.several_agents else None

    def _measures(self, trace: Trace) -> dict[str, Any]:
        roots = [branch for branch in self.branches if branch.parent is None]
        acting = [branch.span for branch in self.branches if branch.facts.kind is not None]
        acting = acting or [branch.span for branch in roots]
        replied = [turn for turn in self.turns if not turn.branch.failed]
        replies_seen = self.has_model_spans and bool(replied) and all(turn.message for turn in replied)
        calls_seen = replies_seen or bool(self.tools) or (not self.has_model_spans and bool(trace.calls))
        return {
            "tools": (*trace.tools, *self._undefined_tools(trace)) if trace.tools else None,
            "usage": total_usage(part for root in roots for part in root.usage_parts()),
            "seconds": (max(span.end for span in acting) - min(span.start for span in acting)) / 1e9 or None,
            "calls_captured": calls_seen and trace.calls_captured,
            "steps_captured": self.has_model_spans,
            "answer_captured": replies_seen or trace.answer is not None,
        }

    def _undefined_tools(self, trace: Trace) -> list[dict[str, Any]]:
        """Where a reply's own tool list was not captured, what it called cannot be said to be invented."""
        called = (call for turn in self.turns if not turn.branch.facts.tools for call in turn.calls)
        names = dict.fromkeys(call.function.name for call in called)
        return [{"name": name} for name in names if name not in (trace.tool_definitions or ())]

    def _ending(self) -> TrialEnded:
        if self.has_model_spans:
            last = self.turns[-1]
            if last.branch.failed:
                return TrialEnded(Ending.ERROR, last.branch.facts.error or "")
            if "length" in (last.branch.facts.finish_reason, last.message and last.message.finish_reason):
                return TrialEnded(Ending.MAX_TOKENS)
        agents = [
            b for b in self.branches if b.facts.kind in (AGENT, CHAIN) and not b.nearest(AGENT, CHAIN, TOOL)
        ]
        if agents and agents[-1].facts.error:
            return TrialEnded(Ending.CRASH, agents[-1].facts.error)
        return TrialEnded(Ending.COMPLETED)


def _tells(branch: Branch) -> bool:
    facts = branch.facts
    has_content = facts.prompt or facts.replies or facts.input is not None or facts.output is not None
    return facts.kind in (AGENT, CHAIN) and bool(has_content)


def _encloses(branch: Branch) -> bool:
    return branch.facts.kind == TOOL or _tells(branch)


def _output(teller: Branch) -> list[Message]:
    """What an agent added to the conversation, which its output may repeat from the start."""
    messages = teller.facts.replies or answer_in(teller.facts.output)
    asked_at = max((index for index, message in enumerate(messages) if message.role == "user"), default=-1)
    added = messages[asked_at + 1 :]
    return [m for m in added if m.role != "system" and (m.text or m.tool_calls or m.reasoning)]


def _sent(branch: Branch) -> list[Message]:
    system, prompt = branch.facts.system or [], branch.facts.prompt or []
    return prompt if any(message.role == "system" for message in prompt) else [*system, *prompt]


def _agent(branch: Branch) -> str | None:
    agent = branch if branch.facts.kind == AGENT else branch.nearest(AGENT)
    if agent is None:
        return branch.facts.agent
    return agent.facts.agent or agent.span.name.removeprefix("invoke_agent ")
