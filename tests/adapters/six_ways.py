"""Asks in all three APIs, streamed and not, with the real clients. As a program it prints the answers."""

import sys

from anthropic import Anthropic
from openai import OpenAI


def six_ways(question):
    openai, anthropic = OpenAI(), Anthropic()
    messages = [{"role": "user", "content": question}]
    chat = {"model": "own", "messages": messages, "max_tokens": 16}
    responses = {"model": "own", "input": question, "max_output_tokens": 16}
    chunks = openai.chat.completions.create(**chat, stream=True, stream_options={"include_usage": True})
    answers = ["".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)]
    answers.append(openai.chat.completions.create(**chat).choices[0].message.content)
    events = openai.responses.create(**responses, stream=True)
    answers.append("".join(event.delta for event in events if event.type == "response.output_text.delta"))
    answers.append(openai.responses.create(**responses).output_text)
    with anthropic.messages.stream(**chat, system="Be brief.") as stream:
        answers.append("".join(stream.text_stream))
    answers.append(anthropic.messages.create(**chat, system="Be brief.").content[0].text)
    return "|".join(answers)


if __name__ == "__main__":
    print(six_ways(sys.argv[1]))
