import sys
from dataclasses import dataclass

import shop
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, LLMJudge


@dataclass
class Calls(Evaluator):
    def evaluate(self, ctx):
        return shop.as_expected(ctx.output["calls"], ctx.metadata)


@dataclass
class Answer(Evaluator):
    def evaluate(self, ctx):
        return ctx.metadata["expect"]["answer"]["$contains"] in ctx.output["answer"]


def instant(input):
    calls, answer = shop.handle(input)
    return {"calls": [(name, args) for name, args, _ in calls], "answer": answer}


def with_a_model():
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel

    agent = Agent(OpenAIChatModel("gpt-4o-mini"), instructions=shop.PROMPT, tools=[shop.refund])

    async def task(input):
        result = await agent.run(input)
        parts = [part for message in result.new_messages() for part in message.parts]
        calls = [(part.tool_name, part.args_as_dict()) for part in parts if part.part_kind == "tool-call"]
        return {"calls": calls, "answer": result.output}

    return task, [LLMJudge(shop.CRITERION, model=OpenAIChatModel("gpt-4o"), include_input=True)]


task, judges = with_a_model() if sys.argv[1] == "model" else (instant, [])
cases = [Case(name=case["id"], inputs=case["input"], metadata=case) for case in shop.read_cases()]
dataset = Dataset(name="shop", cases=cases, evaluators=[Calls(), Answer(), *judges])
report = dataset.evaluate_sync(task, max_concurrency=shop.AT_ONCE if judges else 8, progress=False)
shop.write_outcomes(
    {
        case.name: all(assertion.value for assertion in case.assertions.values())
        for case in report.cases
        if not case.evaluator_failures
    }
)
