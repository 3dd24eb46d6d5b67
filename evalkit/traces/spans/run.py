"""Turns the spans of one agent run into events, in order of time, and completes their trace."""

from collections.abc import Sequence
from typing import Any

from evalkit.core.message import Message, total_usage
from evalkit.core.trace import Ending, Operation, Trace
from evalkit.text.jsontext import as_text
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
from evalkit.traces.spans.payloads import read_answer, read_question, read_tool_call, read_tool_result
from evalkit.traces.spans.span import AGENT, CHAIN, MODEL, REPEAT, TOOL, Span
from evalkit.traces.spans.steps import SpanStep, match_tools, steps_from_models, steps_from_output
from evalkit.traces.spans.tree import SpanNode, build_tree
from evalkit.traces.spans.unread import find_unread


def read_run(spans: Sequence[Span]) -> Trace | None:
    """None if the spans show no model call, nothing that could be a tool call, and no agent's answer."""
    nodes = build_tree(spans)
    run = _RunReader(nodes)
    return run.trace() if run.steps or run.tools or any(find_unread(nodes, ())) else None


class _RunReader:
    def __init__(self, nodes: list[SpanNode]) -> None:
        self.nodes = nodes
        self.tools = [node for node in nodes if node.info.kind == TOOL]
        self.steps = steps_from_models(nodes)
        self.has_model_spans = bool(self.steps)
        # The agents and chains that are inside no other: they hold what the user asked and was told.
        self.outermost = [n for n in nodes if _has_content(n) and not any(map(_encloses, n.ancestors()))]
        if not self.has_model_spans:
            for agent in self.outermost:
                self.steps += steps_from_output(agent, _output(agent), self.tools)
        self.matches = match_tools(self.steps, self.tools)
        actors = [*(step.node for step in self.steps), *self.tools]
        self.several_agents = len({_agent(node) for node in actors} - {None}) > 1
        self.events: list[Event] = []
        self.requests: dict[SpanStep, Request] = {}
        self.running: dict[SpanNode, ToolCalled] = {}

    def trace(self) -> Trace:
        self._add_opening()
        for _, _, item in sorted(self._timeline(), key=lambda entry: entry[:2]):
            if isinstance(item, SpanStep):
                self._finish_tools(item.start, item.node)
                self._add_step(item)
            else:
                self._finish_tools(item.span.start, item)
                self._start(item)
        self._finish_tools(None, None)
        self._add_answer()
        offered = {tool["function"]["name"] for n in self.nodes for tool in n.info.tools or ()}
        trace = build_trace([*self.events, *find_unread(self.nodes, offered), self._ending()])
        return Trace.model_validate(dict(trace) | self._measures(trace))

    def _timeline(self) -> list[tuple[int, int, SpanStep | SpanNode]]:
        others = [n for n in self.nodes if n.info.kind not in (None, MODEL, AGENT, REPEAT)]
        rank = {node: index for index, node in enumerate(self.nodes)}
        timeline: list[tuple[int, int, SpanStep | SpanNode]] = []
        for step in self.steps:
            timeline.append((step.start, rank[step.node] if self.has_model_spans else -1, step))
        for node in others:
            # A tool comes after the reply that called it, whatever the clocks say.
            after = rank[self.matches[node][0].node] if node in self.matches else -1
            timeline.append((node.span.start, max(rank[node], after), node))
        return timeline

    def _add_opening(self) -> None:
        """Put the prompt and the question first, even where a tool ran before any model call."""
        first = next((step.node for step in self.steps if step.node.info.prompt), None)
        asked = _sent(first) if first else []
        if not any(message.role == "user" for message in asked) and self.outermost:
            info = self.outermost[0].info
            asked = [*(info.system or ()), *asked, *(info.prompt or read_question(info.input))]
        until = max((index + 1 for index, message in enumerate(asked) if message.role == "user"), default=0)
        offered = [tool for n in self.nodes if n.info.kind == AGENT for tool in n.info.tools or ()]
        self.events.append(Request(tuple(asked[:until]), tuple(offered)))

    def _add_step(self, step: SpanStep) -> None:
        node, info = step.node, step.node.info
        is_model = info.kind == MODEL
        request = Request(tuple(_sent(node)) if is_model else (), info.tools or (), info.model)
        self.events.append(request)
        if is_model and node.failed and info.usage is None:
            return
        said = step.message or Message(role="assistant")
        fields = vars(said) | {"tool_calls": step.calls, "name": self._name(node), "hosted": step.before}
        if is_model:
            fields |= {"usage": info.usage, "seconds": node.seconds, "model": info.model}
            fields["finish_reason"] = said.finish_reason or info.finish_reason
        self.requests[step] = request
        self.events.append(ModelReplied(request, Reply.model_validate(fields)))

    def _start(self, node: SpanNode) -> None:
        info = node.info
        if info.kind == TOOL:
            step, position = self.matches.get(node, (None, 0))
            asked_by = (self.requests[step], position) if step else None
            self.running[node] = ToolCalled(read_tool_call(info), asked_by, not asked_by, self._name(node))
            self.events.append(self.running[node])
        else:
            # A chain's output may be the model's own words, which must not pass for something retrieved.
            stated = None if info.kind == CHAIN or node.children else info.output
            output = info.error if stated is None else as_text(stated)
            self.events.append(
                Operation(name=node.span.name, kind=info.kind, output=output, seconds=node.seconds)
            )

    def _finish_tools(self, now: int | None, at: SpanNode | None) -> None:
        """Add the results of the tools that have ended by `now`, except those that `at` runs inside."""
        ended = [tool for tool in self.running if now is None or tool.span.end <= now]
        for tool in sorted(ended, key=lambda tool: tool.span.end):
            if at is None or tool not in at.ancestors():
                called = self.running.pop(tool)
                if result := read_tool_result(tool.info):
                    self.events.append(ToolReturned(called, result.content, result.is_error, tool.seconds))

    def _add_answer(self) -> None:
        """Add the agent's output as the answer, where it differs from the last reply."""
        if not self.has_model_spans:
            return
        last = self.steps[-1]
        agent = next((node for node in self.outermost if node in last.node.ancestors()), None)
        given = [
            m.text for m in (_output(agent) if agent else ()) if m.role == "assistant" and m.text.strip()
        ]
        said = [step.message.text for step in self.steps if step.message and step.message.text.strip()]
        if given and (not said or given[-1].split() != said[-1].split()):
            self.events.append(AgentAnswered(given[-1]))

    def _name(self, node: SpanNode) -> str | None:
        return _agent(node) if self.several_agents else None

    def _measures(self, trace: Trace) -> dict[str, Any]:
        roots = [node for node in self.nodes if node.parent is None]
        acting = [node.span for node in self.nodes if node.info.kind is not None]
        acting = acting or [node.span for node in roots]
        replied = [step for step in self.steps if not step.node.failed]
        replies_seen = self.has_model_spans and bool(replied) and all(step.message for step in replied)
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
        """The tools called by replies whose tool list was not captured, which must not count as invented."""
        called = (call for step in self.steps if not step.node.info.tools for call in step.calls)
        names = dict.fromkeys(call.function.name for call in called)
        return [{"name": name} for name in names if name not in (trace.tool_definitions or ())]

    def _ending(self) -> TrialEnded:
        if self.has_model_spans:
            last = self.steps[-1]
            if last.node.failed:
                return TrialEnded(Ending.ERROR, last.node.info.error or "")
            if "length" in (last.node.info.finish_reason, last.message and last.message.finish_reason):
                return TrialEnded(Ending.MAX_TOKENS)
        agents = [
            n for n in self.nodes if n.info.kind in (AGENT, CHAIN) and not n.nearest(AGENT, CHAIN, TOOL)
        ]
        if agents and agents[-1].info.error:
            return TrialEnded(Ending.CRASH, agents[-1].info.error)
        return TrialEnded(Ending.COMPLETED)


def _has_content(node: SpanNode) -> bool:
    info = node.info
    has_content = info.prompt or info.replies or info.input is not None or info.output is not None
    return info.kind in (AGENT, CHAIN) and bool(has_content)


def _encloses(node: SpanNode) -> bool:
    return node.info.kind == TOOL or _has_content(node)


def _output(agent: SpanNode) -> list[Message]:
    """What an agent added to the conversation, which its output may repeat from the start."""
    messages = agent.info.replies or read_answer(agent.info.output)
    asked_at = max((index for index, message in enumerate(messages) if message.role == "user"), default=-1)
    added = messages[asked_at + 1 :]
    return [m for m in added if m.role != "system" and (m.text or m.tool_calls or m.reasoning)]


def _sent(node: SpanNode) -> list[Message]:
    system, prompt = node.info.system or [], node.info.prompt or []
    return prompt if any(message.role == "system" for message in prompt) else [*system, *prompt]


def _agent(node: SpanNode) -> str | None:
    agent = node if node.info.kind == AGENT else node.nearest(AGENT)
    if agent is None:
        return node.info.agent
    return agent.info.agent or agent.span.name.removeprefix("invoke_agent ")
