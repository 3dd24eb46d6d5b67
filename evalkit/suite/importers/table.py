"""A table of questions and answers: CSV, TSV, xlsx, or objects in JSON, JSON Lines or YAML."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evalkit.errors import UsageError
from evalkit.files.tables import refuse_cut_number
from evalkit.matching.matchers import matches
from evalkit.matching.values import ANSWER
from evalkit.suite.csv_cases import parse_column, put_cell
from evalkit.suite.importers import choices
from evalkit.suite.importers.cells import as_list, items_of, parse_cell, tidy, tool_checks
from evalkit.suite.importers.columns import (
    ANSWER_ROLES,
    Roles,
    check_mapping,
    find_roles,
    unclear,
    unused_columns,
)
from evalkit.suite.importers.imported import Format, ImportedCase, all_of
from evalkit.suite.importers.references import choice_checks, judged_checks, reference_checks
from evalkit.suite.importers.source import Sheet, Source, name_key
from evalkit.text.jsontext import as_text
from evalkit.text.plain import fold
from evalkit.text.regexes import lazy_regex
from evalkit.text.words import shorten
from evalkit.traces.shapes import ShapeError, catch_shape_errors

Row = dict[str, Any]

_SPREADSHEET_ERROR = lazy_regex(r"#(N/A|NAME\?|(DIV/0|REF|VALUE|NUM|NULL|SPILL|CALC|UNCALCULATED)!)")
# Left in a cell that was meant to be empty, or to be filled in later.
_NO_ANSWER = lazy_regex(r"(?i)nan|n/a|null|tbd|todo|[-—–/?？]+|待定|待补充")
_DECIMAL_COMMA = lazy_regex(r"-?[\d. ]*\d,(\d\d?|\d{4,})|\d{1,3}(( \d{3})+|(\.\d{3}){2,})")
_NAMES_A_CHECK = lazy_regex("expect|must|should|assert|forbid|期望|预期|必须|禁止")
_NAMES_EARLIER_TURNS = lazy_regex("(chat|conversation)?history|turn(id|index|number)?|轮次|历史对话|对话历史")


def convert(source: Source) -> Iterator[ImportedCase]:
    check_mapping(source.mapping, source.sheets)
    found = [(sheet, find_roles(sheet, source.mapping)) for sheet in source.sheets]
    usable = [sheet for sheet, roles in found if "input" in roles]
    if not usable:
        fullest = max(source.sheets, key=lambda sheet: len(sheet.columns))
        raise unclear(fullest, "input", "no column is known to hold the input")
    for sheet, roles in found:
        if "input" not in roles:
            source.note(sheet.where, "this sheet is passed over, since no column is known to hold the input")
            continue
        for case in convert_sheet(source, sheet, roles):
            if len(usable) > 1:
                case.keys["tags"] = [*case.keys.get("tags", ()), sheet.name]
            yield case


def convert_sheet(source: Source, sheet: Sheet, roles: Roles) -> list[ImportedCase]:
    rows = [(where, _filled_cells(row)) for where, row in source.rows(sheet)]
    used = "; ".join(f"{role}={', '.join(columns)}" for role, columns in roles.items())
    source.note(sheet.where, f"columns read as {used}")
    if others := unused_columns(sheet, roles):
        source.note(sheet.where, f"only kept in `metadata`: {', '.join(others)}")
    converter, problems = _RowConverter(source, roles), []
    cases: list[ImportedCase] = []
    if "options" in roles:
        converter.study_choices(sheet, [row for _, row in rows])
    for where, row in rows:
        try:
            with catch_shape_errors():
                case = converter.convert(where, row)
        except ShapeError as error:
            problems.append(f"{where}: {error}")
        else:
            cases += filter(None, [case])
    if problems:
        raise UsageError(*problems)
    _unify_tags([case for case in cases if "tags" in case.keys])
    return cases


def _unify_tags(cases: list[ImportedCase]) -> None:
    """Give `Refunds.` and `refunds` their commonest spelling, or `--tag` would miss some."""
    counts = Counter(tag for case in cases for tag in case.keys["tags"])
    keys = {tag: fold(tag).rstrip(".。") for tag in counts}
    usual = {keys[tag]: tag for tag, _ in reversed(counts.most_common())}
    for case in cases:
        case.keys["tags"] = list(dict.fromkeys(usual[keys[tag]] for tag in case.keys["tags"]))


def _filled_cells(row: Row) -> Row:
    return {column: tidied for column, cell in row.items() if (tidied := tidy(cell)) not in (None, "")}


def _take_last_reply(asked: Any) -> list[Any]:
    """Data for fine-tuning ends each chat with the answer, which the agent must not be given."""
    roles = [message.get("role") for message in as_list(asked) if isinstance(message, dict)]
    if len(roles) < 2 or roles[-1] != "assistant":
        return []
    if "tool" in roles or not isinstance(asked[-1].get("content"), str):
        raise ValueError(
            "this is a log of an agent's calls; give it to `evalkit score` or `evalkit failures add`"
        )
    return [asked.pop()["content"]]


class _RowConverter:
    def __init__(self, source: Source, roles: Roles) -> None:
        self._source, self._roles = source, roles
        self._used = {column for columns in roles.values() for column in columns}
        self._first_index = 0 if "index0" in roles else 1 if "index1" in roles else None
        self._several_right = False

    def study_choices(self, sheet: Sheet, rows: list[Row]) -> None:
        """Settle what only the whole column shows. A bad row is reported when it is converted."""
        answered = []
        for row in rows:
            with suppress(ShapeError), catch_shape_errors():
                if (options := self._options(row)) and (answers := self._answers(row)):
                    answered.append((answers, options))
        if answered and self._first_index is None:
            try:
                self._first_index = choices.first_index([(a, o) for answers, o in answered for a in answers])
            except ValueError as error:
                raise UsageError(f"{sheet.where}: {error}") from None
            if self._first_index is not None:
                self._source.note(
                    sheet.where, f"the answers are read as counting from {self._first_index} for A"
                )
        # Asked of every row alike, so that the wording gives nothing away.
        with suppress(ValueError):
            right = (choices.right_letters(*each, self._first_index) for each in answered)
            self._several_right = any(len(letters) > 1 for letters in right)

    def convert(self, where: str, row: Row) -> ImportedCase | None:
        if not self._cells(row, "input", "context"):
            if self._cells(row, *ANSWER_ROLES, "tools", "judge", "expect", "contains", "excludes"):
                raise ValueError(f"{self._roles['input'][0]!r} is empty; fill it in, or delete the row")
            self._source.note(
                where, f"passed over, having no input: {shorten(' '.join(map(as_text, row.values())), 60)}"
            )
            return None
        options = self._options(row)
        case = ImportedCase(where, self._id(row), {"input": self._input(row, options)})
        if tags := [as_text(tag) for cell in self._cells(row, "tags") for tag in items_of(cell)]:
            case.keys["tags"] = tags
        self._keep_other_cells(case, row)
        self._add_answer(case, row, options)
        self._add_other_checks(case, row)
        return case

    def _cells(self, row: Row, *roles: str) -> list[Any]:
        columns = [column for role in roles for column in self._roles.get(role, ()) if column in row]
        for column in columns:
            if isinstance(cell := row[column], str) and _SPREADSHEET_ERROR.fullmatch(cell):
                raise ValueError(f"{column!r} holds {cell}, a formula with no result; mend it and save again")
        return [row[column] for column in columns]

    def _id(self, row: Row) -> str | None:
        cells = list(map(as_text, self._cells(row, "id")))
        for cell in cells:
            refuse_cut_number(cell)
        # pandas writes 4 as 4.0 in a column that has gaps.
        return "-".join(re.sub(r"^(\d+)\.0$", r"\1", cell) for cell in cells) or None

    def _input(self, row: Row, options: choices.Options) -> Any:
        asked: Any = next(iter(self._cells(row, "input")), "")
        if len(self._roles["input"]) > 1:
            asked = {column: row.get(column, "") for column in self._roles["input"]}
        elif self._source.is_table and re.match(r"""(\[\s*)?\{\s*["']""", asked):
            asked = parse_cell(asked)
        context = [as_text(part) for cell in self._cells(row, "context") for part in as_list(cell)]
        if context or options:
            asked = "\n\n".join(filter(None, [*context, as_text(asked)]))
        if options:
            asked = choices.with_options(asked, options, several=self._several_right)
        if system := [{"role": "system", "content": cell} for cell in self._cells(row, "system")]:
            return [
                *system,
                *(asked if isinstance(asked, list) else [{"role": "user", "content": as_text(asked)}]),
            ]
        return asked

    def _options(self, row: Row) -> choices.Options:
        if not self._cells(row, "options"):
            return {}
        cells = [row.get(column) for column in self._roles["options"]]
        return choices.read_options(cells if len(cells) > 1 else [parse_cell(cells[0])])

    def _answers(self, row: Row) -> list[Any]:
        answers: list[Any] = []
        for cell in map(parse_cell, self._cells(row, *ANSWER_ROLES)):
            if isinstance(cell, str):
                refuse_cut_number(cell)
            elif isinstance(cell, dict) and (len(cell) == 1 or "answer_start" in cell):
                # LangSmith's and SQuAD's wrappers.
                is_wrapped = (
                    "answer_start" in cell or name_key(self._roles.get("answer", [""])[0]) == "outputs"
                )
                cell = cell.get("text", next(iter(cell.values()))) if is_wrapped else cell
            # A list of texts gives answers of which any will do. Any other list is itself the answer.
            is_several = isinstance(cell, list) and (
                "options" in self._roles or all(isinstance(a, str) for a in cell)
            )
            answers += cell if is_several else [cell]
        return [answer for answer in answers if as_text(answer).strip()]

    def _add_answer(self, case: ImportedCase, row: Row, options: choices.Options) -> None:
        if not (answers := self._answers(row) or _take_last_reply(case.keys["input"])):
            return
        if options:
            case.require(choice_checks(choices.right_letters(answers, options, self._first_index), options))
        elif _NO_ANSWER.fullmatch(as_text(answers[0])):
            case.keep_unconverted(
                case.where, "answer", answers[0], f"{answers[0]!r} looks like no answer at all"
            )
        else:
            case.require(judged_checks(answers) if "reference" in self._roles else reference_checks(answers))
            if _DECIMAL_COMMA.fullmatch(as_text(answers[0])):
                self._source.note(
                    case.where, "the answer is matched as text; for a number, write it like 1234.5"
                )
            matcher, asked = case.expect.get("answer", {}), case.keys["input"]
            if matcher and isinstance(asked, str) and matches(matcher, asked, ANSWER):
                self._source.note(case.where, "the input holds the answer, so a reply that repeats it passes")

    def _add_other_checks(self, case: ImportedCase, row: Row) -> None:
        own: dict[str, Any] = {}
        for column in filter(row.__contains__, self._roles.get("expect", ())):
            put_cell(own, parse_column(column), as_text(row[column]))
        case.require(own.get("expect", {}))
        for cell in map(parse_cell, self._cells(row, "judge")):
            case.require({"judge": re.split(r"\s*\n\s*", cell) if isinstance(cell, str) else cell})
        for cell in filter(None, self._cells(row, "contains")):
            case.require({"answer": all_of([{"$words": as_text(each)} for each in items_of(cell)])})
        for cell in filter(None, self._cells(row, "excludes")):
            case.require(
                {"answer": all_of([{"$not": {"$contains": as_text(each)}} for each in items_of(cell)])}
            )
        for cell in self._cells(row, "tools"):
            with case.converting(case.where, "tools", cell):
                case.require(tool_checks(cell))

    def _keep_other_cells(self, case: ImportedCase, row: Row) -> None:
        others = {column: cell for column, cell in row.items() if column not in self._used}
        for column, cell in others.items():
            key = parse_column(column)
            if key in (("critical",), ("mocks",), ("setup",)):
                put_cell(case.keys, key, as_text(cell))
            elif key == ("metadata",) and isinstance(parse_cell(cell), dict):
                case.metadata |= parse_cell(cell)
            else:
                case.metadata[".".join(key[1:]) if key[:1] == ("metadata",) and key[1:] else column] = cell
        for column, cell in others.items():
            if cell not in ([], {}) and _NAMES_A_CHECK.match(name_key(column)):
                reason = "this column seems to hold a check; give it a role with --map, or rename it"
                case.keep_unconverted(case.where, column, cell, reason)
            elif _NAMES_EARLIER_TURNS.fullmatch(name_key(column)) and as_text(cell) not in ("1", "[]"):
                reason = "the row seems to carry on a conversation; write that as the `turns` of one case"
                case.keep_unconverted(case.where, column, cell, reason)


FORMAT = Format("a table", lambda source: bool(source.sheets), convert)
