"""Separates the thinking that a model wrote into its reply from what it says to the user."""

import re
from typing import NamedTuple

from evalkit.text.regexes import lazy_regex


class _Markers(NamedTuple):
    opening: str
    closing: str
    # Many chat templates put the opening marker in the prompt, so the reply has only the closing one.
    closes_alone: bool = True
    # Otherwise the opening marker is ordinary text unless the closing one follows.
    opens_alone: bool = True


_NAME = (
    r"(?:\w{1,20}:)?(?:think(?:ing)?|thoughts?|(?:thinking|thought)_process|reasoning|reflection|scratchpad"
    r"|inner_monologue|思考)"
)
_HARMONY_START = r"(?:<\|start\|>assistant\s?)?<\|channel\|>"
_HARMONY_FINAL = rf"{_HARMONY_START}final[ \w]{{0,20}}(?:<\|constrain\|>\w{{1,20}})?<\|message\|>"
_MARKERS = (
    _Markers(
        rf"<{_NAME}(?: [^<>\n]{{0,80}})?(?<!/)>", rf"</{_NAME} ?>"
    ),  # DeepSeek, Qwen, GLM, Seed, MiniMax
    _Markers(rf"\[{_NAME}\](?!\()", rf"\[/{_NAME}\]"),  # Mistral, EXAONE
    _Markers("◁think▷", "◁/think▷"),  # Kimi
    _Markers(r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>"),  # Kimi
    _Markers(r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    _Markers(r"<\|start_thinking\|>", r"<\|end_thinking\|>"),  # Cohere
    _Markers(r"<\|channel>thought", r"<channel\|>"),  # Gemma
    _Markers("<unused94>(?:thought)?", "<unused95>"),  # MedGemma
    _Markers(r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    # gpt-oss: an analysis message, all that comes before the final one, and both without special tokens.
    _Markers(
        rf"{_HARMONY_START}analysis<\|message\|>",
        r"<\|end\|>|(?=<\|(?:start|channel)\|>)",
        closes_alone=False,
    ),
    _Markers(r"\A(?-i:analysis(?=[A-Z]))", rf"{_HARMONY_FINAL}|(?-i:assistantfinal)"),
    _Markers(r"\AHere are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]", opens_alone=False),  # Apriel
    _Markers(  # Granite
        r"\AHere(?:'s| is) my thought process:",
        "Here(?:'s| is) my response:",
        closes_alone=False,
        opens_alone=False,
    ),
    # ReAct, unless the reply also acts; Google's ADK; Ollama's command line; a fence.
    _Markers(r"\AThought:(?!(?s:.*)\nAction ?\d*:)", "Final Answer:", closes_alone=False, opens_alone=False),
    _Markers(r"/\*(?:PLANNING|REASONING)\*/", r"/\*FINAL_ANSWER\*/", closes_alone=False, opens_alone=False),
    _Markers(r"\AThinking\.\.\.\n", r"\.\.\.done thinking\.", closes_alone=False, opens_alone=False),
    _Markers(r"\A```think(?:ing)?\n", r"\n```", closes_alone=False),
    _Markers(r'<details type="reasoning"[^<>]{0,80}>', "</details>", closes_alone=False),  # Open WebUI
)
# Special tokens around the answer itself.
_WRAPPER = (
    r"<\|(?:(?:begin|end)_of_solution|(?:start|end)_(?:response|text)|return|end)\|>|\[END FINAL RESPONSE\]"
    r"|<\|(?:open|close)\|>(?:response|message)<\|sep\|>|<\|end_of_msg\|>"
)
_CODE_OR_QUOTATION = (
    r"```(?!think)(?s:.*?)```|~~~(?s:.*?)~~~|``[^`\n]++``|`[^`\n]++`"
    r"""|(?<![\\\w])"(?:[^"\\\n]|\\.)*+"|(?<!\w)'[^'\n]{1,80}+'(?!\w)|“[^“”\n]*+”|‘[^‘’\n]*+’|「[^「」\n]*+」"""
)
_TOKEN = "|".join(
    [
        f"(?P<quoted>{_CODE_OR_QUOTATION})|(?P<wrapper>{_WRAPPER})",
        *(f"(?P<open_{n}>{each.opening})" for n, each in enumerate(_MARKERS)),
        *(f"(?P<close_{n}>{each.closing})" for n, each in enumerate(_MARKERS) if each.closes_alone),
    ]
)
# A quick test, before the far slower search.
_HINT = lazy_regex(r"[<◁]|\[/?[^\W\d]|assistantfinal|my thought process:|/\*[A-Z]")
_STARTS = ("analysis", "Thought:", "Thinking...", "```think")
_HARMONY_CALL = lazy_regex(r"<\|call\|>|to=functions\.")

_NAMES_THE_TAG = lazy_regex(r" ?(?:(?:tags?|tokens?|markers?|blocks?|elements?)\b|标签|标记|结[束尾])")
_PUNCTUATION = lazy_regex(r"(?:\*{0,3}[.,;:)]|\*{1,3}| \|)(?:\s|\Z)|\*{0,3}[。，；：、）]")
_SENTENCE_GOES_ON = lazy_regex(" [a-z]")
_MID_SENTENCE = lazy_regex(r"(?:[A-Za-z\d,:] |[\u4e00-\u9fff，、：] ?|[(（])\Z")
# In the middle of a sentence, a block of no more bytes than this shows what the tags look like.
_LONGEST_SAMPLE = 12


def split_thinking(text: str) -> tuple[str, str]:
    """Return the thinking and the answer. A marker in code, in quotes or within a sentence is ignored."""
    if not (text and (text.startswith(_STARTS) or _HINT.search(text))):
        return "", text
    return _Splitter(text).split()


class _Splitter:
    def __init__(self, text: str) -> None:
        self._text = text
        self._thoughts: list[str] = []
        self._said: list[str] = []
        # The text before this offset has gone to one of the two.
        self._done = 0
        self._holds_call = False
        # Markers known not to be closed in the rest of the text.
        self._unclosed: set[_Markers] = set()

    def split(self) -> tuple[str, str]:
        tokens, at = re.compile(_TOKEN, re.IGNORECASE), 0
        while token := tokens.search(self._text, at):
            kind, _, number = (token.lastgroup or "").partition("_")
            at = token.end()
            if kind == "open":
                at = self._open(token, _MARKERS[int(number)])
            elif kind == "close" and not self._is_mentioned(token):
                self._close(token)
            elif kind == "wrapper" and not self._is_mentioned(token):
                self._skip(*token.span())
        if not self._done:
            return "", self._text
        thinking = "\n".join(filter(None, map(str.strip, self._thoughts)))
        said, rest = "".join(self._said), self._text[self._done :]
        return thinking, (said + rest).lstrip() if rest.strip() else said.strip()

    def _open(self, opening: re.Match[str], markers: _Markers) -> int:
        """Take the block that starts here, if it is one. Return the offset at which to read on."""
        text, (start, end) = self._text, opening.span()
        if _NAMES_THE_TAG.match(text, end) or (start and _PUNCTUATION.match(text, end)):
            return end
        mid_sentence = self._is_mid_sentence(start)
        if closing := self._find_closing(markers, end):
            thought, stop = text[end : closing.start()], closing.end()
            if mid_sentence and (len(thought.encode()) <= _LONGEST_SAMPLE or self._is_mentioned(closing)):
                return stop
        elif not markers.opens_alone or mid_sentence or self._is_label(opening):
            return end
        else:
            thought, stop = text[end:], len(text)
        self._thoughts.append(thought)
        self._skip(start, stop)
        return stop

    def _close(self, closing: re.Match[str]) -> None:
        """What came before a closing marker that stands alone was thinking, unless it holds a call."""
        self._skip(*closing.span())
        if not self._holds_call:
            self._thoughts += self._said
            self._said = []

    def _skip(self, start: int, end: int) -> None:
        self._said.append(self._text[self._done : start])
        self._holds_call |= _HARMONY_CALL.search(self._said[-1]) is not None
        self._done = end

    def _find_closing(self, markers: _Markers, start: int) -> re.Match[str] | None:
        if markers not in self._unclosed:
            for closing in re.compile(markers.closing, re.IGNORECASE).finditer(self._text, start):
                around = self._text[closing.start() - 1] + self._text[closing.end() : closing.end() + 1]
                if around not in ("``", '""', "''", "“”"):
                    return closing
            self._unclosed.add(markers)
        return None

    def _is_mid_sentence(self, start: int) -> bool:
        return _MID_SENTENCE.search(self._text, max(0, start - 2), start) is not None

    def _is_mentioned(self, marker: re.Match[str]) -> bool:
        text, end = self._text, marker.end()
        goes_on = _NAMES_THE_TAG.match(text, end) or _SENTENCE_GOES_ON.match(text, end)
        return bool(_PUNCTUATION.match(text, end) or (goes_on and self._is_mid_sentence(marker.start())))

    def _is_label(self, opening: re.Match[str]) -> bool:
        """Whether a marker that is never closed heads a section, or is the subject of a sentence."""
        if opening[0].startswith("[") and opening[0].lower() != "[think]":
            return True
        return opening.start() > 0 and _SENTENCE_GOES_ON.match(self._text, opening.end()) is not None
