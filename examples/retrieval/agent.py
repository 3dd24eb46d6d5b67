"""Finds the two help pages that share most words with the question, and answers from them."""

import re
from pathlib import Path

from openai import OpenAI

PAGES = {
    page.name: page.read_text("utf-8").strip() for page in sorted(Path(__file__).parent.glob("docs/*.md"))
}
PROMPT = "Answer in one sentence, only from these documents.\n<documents>\n{}\n</documents>"


def words(text):
    return {word[:5] for word in re.findall(r"\w{4,}", text.lower())}


def agent(question):
    best = sorted(PAGES, key=lambda name: -len(words(question) & words(PAGES[name])))[:2]
    documents = "\n".join(f'<document source="{name}">{PAGES[name]}</document>' for name in best)
    messages = [
        {"role": "system", "content": PROMPT.format(documents)},
        {"role": "user", "content": question},
    ]
    reply = OpenAI().chat.completions.create(
        model="smollm2:1.7b", messages=messages, temperature=0, max_tokens=60
    )
    return reply.choices[0].message.content
