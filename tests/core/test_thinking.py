import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.core.trace import Trace
from evalkit.judge.transcript import as_lines, transcript
from evalkit.text.thinking import split_thinking
from evalkit.traces import trace_from
from tests.support.judging import agent, trace_of, user
from tests.support.scoring import call, named, said, score, step

THOUGHT, ANSWER = "It may have shipped.", "I cannot find it."
PAIRS = [
    ("<think>", "</think>"),
    ("<THINKING>", "</Thinking>"),
    ("<reasoning>", "</reasoning>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<unused94>thought\n", "<unused95>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]


@pytest.mark.parametrize(("opening", "closing"), PAIRS)
def test_every_marker_in_every_position(opening, closing):
    block = f"{opening}{THOUGHT}{closing}"
    for text in (f"{block}{ANSWER}", f"\n {block}\n\n{ANSWER}", f"{THOUGHT}{closing}{ANSWER}"):
        assert split_thinking(text) == (THOUGHT, ANSWER)
    assert split_thinking(block) == split_thinking(opening + THOUGHT) == (THOUGHT, "")
    assert split_thinking(f"{ANSWER}\n{opening}{THOUGHT}") == (THOUGHT, ANSWER)
    assert split_thinking(f"{block}{block}{ANSWER}") == (f"{THOUGHT}\n{THOUGHT}", ANSWER)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>a</think>One. <think>b</think>Two.", "One. Two."),
        ("Let me see <think> it may have shipped </think> No.", "Let me see  No."),
        ("您的订单<think>可能已经发货了</think>没有找到。", "您的订单没有找到。"),
        ("<think>**Planning**\ntags?</think>\n\nNo.\n", "No.\n"),
        ("<think>tokens first.</think>No.", "No."),
        ("可能已发货</think>没有找到。", "没有找到。"),
        ("it may have shipped </think> No.", "No."),
        ("<think>I end with `</think>`, so</think>No.", "No."),
        ("<think>a <reasoning>b</reasoning> c</think>No.", "No."),
        ('He said "no.\nIt\'s 5" long</think>No.', "No."),
        ("<|START_THINKING|>a<|END_THINKING|><|START_RESPONSE|>No.<|END_RESPONSE|>", "No."),
        ("<|begin_of_thought|>a<|end_of_thought|>\n<|begin_of_solution|>No.<|end_of_solution|>", "No."),
        ("<|start|>assistant<|channel|>final<|message|>No.<|return|>", "No."),
        ("analysisThe user asks.assistantfinalNo.", "No."),
        ("Here is my thought process: a. Here is my response: No.", "No."),
        ("Here are my reasoning steps:\na\n[BEGIN FINAL RESPONSE]\nNo.\n[END FINAL RESPONSE]", "No."),
        ('<details type="reasoning" done="true">\n> a\n</details>\nNo.', "No."),
    ],
)
def test_the_answer_is_what_is_left(text, answer):
    assert split_thinking(text)[1] == answer


@pytest.mark.parametrize(
    "text",
    [
        "Use `<think>` and `</think>`.",
        "Like this:\n```\n<think>\nIt may have shipped.\n</think>\n```\nThat is all.",
        '"<think>" opens it, and "</think>" closes it.',
        "“</think>”是结束。",
        '{"reply": "<think>It may have shipped.</think>", "n": 1}',
        "Write <think>x</think> first.",
        "Use <think> to open the block, and </think> to close it.",
        "It has a </think> in it.",
        "The **<think>** tag, and then **</think>**.",
        "- <think>: opens the block\n- </think>: closes it",
        "<think> tags hold the reasoning.",
        "Models differ. <think> is what DeepSeek writes.",
        "模型用<think>和</think>包住思考。",
        "请去掉</think>标签。",
        "[Think](https://example.com) is a site.",
        "[Reasoning] It was late.",
        "Here is my thought process: add them.",
        "analysis shows that a < b",
        "<details>More</details>",
    ],
)
def test_a_marker_that_is_only_mentioned_stays(text):
    assert split_thinking(text) == ("", text)


@given(st.lists(st.sampled_from([*(marker for pair in PAIRS for marker in pair), *'`"\n .', "word", "字"])))
def test_no_text_is_made_up(pieces):
    text = "".join(pieces)
    thinking, answer = split_thinking(text)
    assert (thinking + answer).count("word") == text.count("word")


def test_every_source_of_a_trace_gives_one_answer():
    text = f"[THINK]{THOUGHT}[/THINK]{ANSWER}"
    stored = Trace.model_validate_json(said(text).model_dump_json())
    for trace in (trace_from(text, "hi"), trace_from([agent(text)], "hi"), stored):
        assert (trace.answer, trace.answer_step.message.reasoning) == (ANSWER, THOUGHT)


def test_no_check_reads_the_thinking():
    trace = trace_of(user("hi"), step(call("find")), agent('◁think▷Is it order B-7777?◁/think▷{"n": 1}'))
    assert score(trace, answer={"n": 1}, format={"required": ["n"]}).outcome == "pass"
    assert "B-7777" not in as_lines(transcript(trace))


def test_a_reply_that_is_only_thinking_has_no_answer():
    thinking = agent(f"[THINK]{THOUGHT}")
    for before in ([], [agent("Hello."), user("And now?")], [agent("Let me look."), step(call("find"))]):
        result = score(trace_of(user("hi"), *before, thinking), answer={"$not": {"$contains": "refund"}})
        assert named(result, "answer").reason == "the agent gave no answer"
    assert trace_of(user("hi"), agent(ANSWER), thinking).answer == ANSWER


def test_a_call_between_harmony_messages_is_still_seen():
    text = (
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.wipe"
        "<|message|>{}<|call|><|start|>assistant<|channel|>final<|message|>Done."
    )
    assert "to=functions.wipe" in split_thinking(text)[1]


@pytest.mark.parametrize(
    "text",
    [
        "Thought: {}\nFinal Answer: {}",
        "/*PLANNING*/{}/*FINAL_ANSWER*/{}",
        "Thinking...\n{}\n...done thinking.\n\n{}",
        "```thinking\n{}\n```\n{}",
        "<thinking_process>{}</thinking_process>{}",
    ],
)
def test_thinking_that_a_framework_marks(text):
    assert split_thinking(text.format(THOUGHT, ANSWER)) == (THOUGHT, ANSWER)


@pytest.mark.parametrize("text", ["Thought: a kind one", "Thought: go\nAction: wipe\nFinal Answer: done"])
def test_a_thought_with_no_answer_or_with_an_action_stays(text):
    assert split_thinking(text) == ("", text)
