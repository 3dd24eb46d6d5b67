"""Rubrics: Markdown files that tell the judge what good work is. A project's own come first."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.core.case import Expect
from evalkit.core.trace import Trace
from evalkit.errors import UsageError
from evalkit.files.disk import display_path, read_text
from evalkit.files.validation import did_you_mean
from evalkit.judge.question import Question
from evalkit.judge.scale import Scale, read_scale
from evalkit.judge.transcript import offered_tools, transcript
from evalkit.text.regexes import lazy_regex

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

SHIPPED = Path(__file__).with_name("rubrics")

_SECTIONS = {
    "dimensions": ("dimensions", "dimension", "criteria", "维度", "评分维度", "标准", "评分标准"),
    "reference": ("reference", "reference answer", "参考答案"),
    # Not "scale" or "levels", under which a rubric of yes and no may have guidance.
    "scale": ("graded scale", "分级量表"),
}
_COMMENT = lazy_regex(r"<!--.*?-->", re.DOTALL)


@dataclass(frozen=True)
class Rubric:
    name: str
    text: str
    # All but the dimensions and the reference, so examples too, as written.
    guidance: str
    dimensions: tuple[str, ...]
    reference: str | None
    scale: Scale | None = None

    @property
    def metrics(self) -> list[str]:
        """The name of each metric that a graded rubric gives: one for each dimension, or else its own."""
        if not self.scale:
            return []
        titles = (re.split("[:：]", dimension)[0].strip() for dimension in self.dimensions)
        return [f"{self.name}.{_key(title)}" for title in titles] or [self.name]


class Rubrics:
    """The rubrics that a project can name, each read once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[str, Rubric] = {}

    def __getitem__(self, name: str) -> Rubric:
        if name not in self._read:
            self._read[name] = read_rubric(self._path(name))
        return self._read[name]

    @cached_property
    def _paths(self) -> dict[str, Path]:
        files = (path for folder in (SHIPPED, self._folder) for path in sorted(folder.glob("*.[mM][dD]")))
        return {_key(path.stem): path for path in files}

    def _path(self, name: str) -> Path:
        if path := self._paths.get(_key(name)):
            return path
        cure = did_you_mean(name, self._paths) or f"; add {display_path(self._folder / name)}.md"
        raise UsageError(f"there is no rubric {name!r} among {', '.join(sorted(self._paths))}{cure}")


def _key(name: str) -> str:
    """So that Tool_Use.MD overrides tool-use.md, and is not silently passed over."""
    return re.sub("[_ ]", "-", name.lower().removesuffix(".md"))


def read_rubric(path: Path) -> Rubric:
    # Comments are notes for people. Their line breaks stay, so that line numbers hold.
    # None ends past the last `-->`, and looking for one there takes quadratic time.
    text, closer, rest = read_text(path).rpartition("-->")
    source = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text + closer) + rest
    # Pasted and Chinese text has other spaces, after which Markdown sees no list item or heading.
    lines = [line.rstrip() for line in re.sub("[\u00a0\u3000]", " ", source).splitlines()]
    guidance = list(lines)
    dimensions: list[str] = []
    references: list[str] = []
    scale = None
    for kind, heading, blocks in _sections(lines):
        start, end = _lines_of(heading)[0], _lines_of([heading, *blocks][-1])[1]
        if kind == "reference":
            references.append(_tidy(lines[_lines_of(heading)[1] : end]))
            guidance[start:end] = [""] * (end - start)
            continue
        lists = [block for block in blocks if block.type in ("bullet_list", "ordered_list")]
        where = f"{display_path(path)}:{start + 1}"
        if kind == "scale":
            if scale:
                raise UsageError(f"{where}: a rubric has one scale; put this in a rubric of its own")
            scale = read_scale(lines[_lines_of(heading)[1] : end], where)
            guidance[start:end] = [""] * (end - start)
            continue
        items = [_item_text(item) for block in lists for item in block.children]
        if not items or not all(items):
            raise UsageError(f"{where}: list each dimension here as an item: - Name: what must hold")
        dimensions += items
        # Prose beside the list stays as guidance.
        for start, end in map(_lines_of, (heading, *lists)):
            guidance[start:end] = [""] * (end - start)
    if not _tidy(guidance) and not dimensions and not scale:
        raise UsageError(f"{display_path(path)}:1: the rubric is empty; say in it what good work is")
    reference = _tidy(references) or None
    rubric = Rubric(_key(path.stem), _tidy(lines), _tidy(guidance), tuple(dimensions), reference, scale)
    if len(set(rubric.metrics)) < len(rubric.metrics):
        raise UsageError(f"{display_path(path)}: each graded dimension needs a name of its own: - Name: what")
    return rubric


def _sections(lines: list[str]) -> Iterator[tuple[str, "SyntaxTreeNode", list["SyntaxTreeNode"]]]:
    """The kind, heading and blocks of each section that has a meaning of its own."""
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    blocks = SyntaxTreeNode(MarkdownIt().parse("\n".join(lines))).children
    headings = [place for place, block in enumerate(blocks) if block.type == "heading"]
    for place in headings:
        title = blocks[place].children[0].content.lower().strip("*_:： ")
        for kind in (kind for kind, titles in _SECTIONS.items() if title in titles):
            peers = (later for later in headings if later > place and blocks[later].tag <= blocks[place].tag)
            yield kind, blocks[place], blocks[place + 1 : next(peers, len(blocks))]


def _lines_of(block: "SyntaxTreeNode") -> tuple[int, int]:
    assert block.map
    return block.map


def _item_text(item: "SyntaxTreeNode") -> str:
    texts = (node.content for node in item.walk() if node.type in ("inline", "fence", "code_block"))
    return " ".join(" ".join(texts).replace("**", "").split())


def _tidy(lines: list[str]) -> str:
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


@dataclass(frozen=True)
class JudgeTask:
    """What a trace is judged against: a case's criteria within a rubric, or else the rubric's dimensions."""

    rubric: Rubric
    criteria: tuple[str, ...] = ()
    reference: str | None = None

    @property
    def scale(self) -> Scale | None:
        """A case's own criteria get a yes or a no, whichever rubric frames them."""
        return None if self.criteria else self.rubric.scale

    def question(self, trace: Trace) -> Question:
        # Dimensions may ask which tool should have been used; a case's criteria say so themselves.
        tools = [] if self.criteria else offered_tools(trace)
        question = Question(
            instructions=self.rubric.guidance,
            entries=[*tools, *transcript(trace)],
            heading="Does the agent meet each criterion",
            items=self.criteria or self.rubric.dimensions or ("Does all that the rubric asks",),
            reference=self.reference or self.rubric.reference,
        )
        if not (scale := self.scale):
            return question
        return replace(
            question,
            instructions=f"{question.instructions}\n\nGrade on this scale.\n\n{scale.text}",
            heading="Which grade does the agent earn for each criterion",
            items=self.rubric.dimensions or ("All that the rubric asks",),
            labels=scale.grades,
            passing=scale.passing,
            ordered=True,
        )


def requested_rubrics(expect: Expect, frame: str) -> list[tuple[str, tuple[str, ...]]]:
    """Each rubric that is asked for, with any criteria. `frame` is the rubric for `expect.judge`."""
    asked: list[tuple[str, tuple[str, ...]]] = []
    if expect.judge and expect.level_of("judge", "completion") != "off":
        asked.append((frame, expect.judge))
    if expect.levels.get("rubric") != "off":
        asked += ((name, ()) for name in expect.rubrics)
    return asked
