import sys

import shop
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageAssistant, ChatMessageTool, ModelOutput, get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, model_graded_qa, scorer
from inspect_ai.solver import generate, solver, system_message, use_tools
from inspect_ai.tool import ToolCall, tool


@solver
def instant():
    async def solve(state, generate):
        calls, answer = shop.handle(state.input_text)
        for name, args, result in calls:
            state.messages.append(ChatMessageAssistant(content="", tool_calls=[ToolCall(name, name, args)]))
            state.messages.append(ChatMessageTool(content=result, tool_call_id=name, function=name))
        state.output = ModelOutput.from_content("instant", answer)
        state.messages.append(state.output.message)
        return state

    return solve


@tool
def refund():
    async def execute(order_id: str):
        """Refund an order.

        Args:
            order_id: The order.
        """
        return shop.refund(order_id)

    return execute


@scorer(metrics=[accuracy()])
def calls_and_answer():
    async def score(state, target):
        replies = [message for message in state.messages if message.role == "assistant"]
        calls = [(call.function, call.arguments) for reply in replies for call in reply.tool_calls or ()]
        answered = state.metadata["expect"]["answer"]["$contains"] in state.output.completion
        return Score(value=CORRECT if answered and shop.as_expected(calls, state.metadata) else INCORRECT)

    return score


samples = [
    Sample(case["input"], id=case["id"], target=shop.CRITERION, metadata=case) for case in shop.read_cases()
]
if sys.argv[1] == "model":
    agent, judge = (get_model(f"openai/{name}", responses_api=False) for name in ("gpt-4o-mini", "gpt-4o"))
    steps = [system_message(shop.PROMPT), use_tools(refund()), generate()]
    task = Task(samples, solver=steps, scorer=[calls_and_answer(), model_graded_qa(model=judge)])
    [log] = eval(task, agent, display="none", max_connections=shop.AT_ONCE, max_samples=shop.AT_ONCE)
else:
    [log] = eval(Task(samples, solver=instant(), scorer=calls_and_answer()), "none", display="none")

# The scores by sample stand in the log's header, which spares reading every sample back.
passed = {}
for reduction in log.reductions:
    for score in reduction.samples:
        passed[score.sample_id] = passed.get(score.sample_id, True) and score.value == 1
shop.write_outcomes(passed)
