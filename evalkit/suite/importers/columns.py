"""Works out what each column of a table is for, from its name or from `--map`."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from evalkit.errors import UsageError
from evalkit.files.validation import did_you_mean
from evalkit.suite.csv_cases import is_case_column, parse_column
from evalkit.suite.importers.source import Sheet, name_key

# For each role, its columns.
Roles = dict[str, list[str]]

# For each role, groups of names as `name_key` gives them. A later group counts only where no earlier one is
# present: beside `ground_truth`, a column `answer` holds what some model said.
_NAMES = {
    "id": [
        "id caseid testid testcaseid 用例编号 用例id",
        "questionid qid taskid uid uuid 编号 题号 问题编号 问题id",
    ],
    "input": [
        "input inputs question query prompt userinput userquery userquestion usermessage userprompt "
        "inputtext utterance 问题 题目 输入 提问 用户问题 用户输入 用户提问 测试问题 问句 题干 "
        "标准问 标准问题 问题内容",
        "q problem instruction messages 问 指令 提示词 问题描述",
    ],
    "answer": [
        "expected expectedanswer expectedoutput expectedresponse expectedresult ideal idealanswer "
        "referenceanswer referenceoutput groundtruth groundtruths gold goldanswer goldenanswer goldenanswers "
        "correctanswer correctoption answerkey 标准答案 参考答案 正确答案 正确选项 期望答案 预期答案 "
        "期望输出 预期输出 期望结果 预期结果 期望回答 预期回答 期望回复 预期回复 "
        "参考回答 标准回答 标准回复",
        "answer answers reference target targets 答案",
        "response output outputs completion 回答 回复 输出 答",
        "label solution a",
    ],
    "options": ["choices options 选项"],
    "system": ["system systemprompt 系统提示 系统提示词"],
    "tools": [
        "expectedtools expectedtool expectedtoolcalls expectedtooluse 期望工具 预期工具",
        "tools tool 工具",
    ],
    "judge": ["judge criteria rubric 评分标准 评判标准 评价标准"],
    "contains": ["mustcontain mustinclude shouldcontain expectedkeywords 必须包含"],
    "excludes": ["mustnotcontain mustnotinclude shouldnotcontain 不能包含 不得包含 禁止包含"],
    "tags": ["tags tag category subject topic 标签 类别 分类 类型"],
}
# Only `--map` gives these.
_ON_REQUEST = ("reference", "index0", "index1", "context", "prompt")
ROLES = (*_NAMES, *_ON_REQUEST)
ANSWER_ROLES = ("answer", "reference", "index0", "index1")
_CHECK_ROLES = (*ANSWER_ROLES, "tools", "judge", "contains", "excludes", "expect")
_KNOWN = {name for groups in _NAMES.values() for group in groups for name in group.split() if len(name) > 1}
_KNOWN |= {"问", "答"}
# The other keys of `expect` are ordinary words too, so a column must say `expect.state` or have an operator.
_PLAIN_KEYS = ("forbid", "max_", "extra_tools", "tools_one_of")


def is_known(title: str) -> bool:
    return len(title) < 60 and (not _KNOWN.isdisjoint(_spellings(title)) or is_case_column(title))


def names_answer(title: str) -> bool:
    return any(not _spellings(title).isdisjoint(group.split()) for group in _NAMES["answer"])


def parse_mapping(pairs: Iterable[str]) -> Roles:
    mapping: Roles = {}
    for pair in pairs:
        role, equals, column = pair.partition("=")
        role = {"expected": "answer"}.get(role := role.strip().lower(), role)
        if not equals or role not in ROLES:
            raise UsageError(f"--map {pair}: write ROLE=COLUMN, where ROLE is one of {', '.join(ROLES)}")
        mapping.setdefault(role, []).extend(filter(None, [column.strip()]))
    return mapping


def check_mapping(mapping: Mapping[str, list[str]], sheets: list[Sheet]) -> None:
    columns = [column for sheet in sheets for column in sheet.columns]
    for role, wanted in mapping.items():
        for name in wanted:
            if not _find(name, columns):
                advice = did_you_mean(name, columns) or f"; the columns are {_listed(columns)}"
                raise UsageError(f"{sheets[0].where}: --map {role}={name} names no column{advice}")


def find_roles(sheet: Sheet, mapping: Mapping[str, list[str]]) -> Roles:
    """Without `input` where no column could be one. Raises UsageError where it would have to guess."""
    roles = {
        role: [c for name in names for c in _find(name, sheet.columns)] for role, names in mapping.items()
    }
    roles = {role: columns for role, columns in roles.items() if columns or not mapping[role]}
    if not roles.keys().isdisjoint(ANSWER_ROLES):
        roles.setdefault("answer", [])
    if "options" not in roles and (options := _option_columns(unused_columns(sheet, roles))):
        roles["options"] = options
    if own := list(filter(_is_expect_key, unused_columns(sheet, roles))):
        roles["expect"] = own
    # Alpaca's layout: the instruction, and then what it is about.
    by_key = {name_key(column): column for column in unused_columns(sheet, roles)}
    if {"instruction", "input"} <= by_key.keys() and roles.keys().isdisjoint(("input", "context")):
        roles["context"] = [by_key["instruction"]]
    for role, groups in _NAMES.items():
        free = unused_columns(sheet, roles)
        found = ([c for c in free if not _spellings(c).isdisjoint(group.split())] for group in groups)
        if role not in roles and (columns := next(filter(None, found), None)):
            if len(columns) > 1 and role in ("id", "input", "answer", "options", "system"):
                raise unclear(sheet, role, f"{' and '.join(map(repr, columns))} could each be the {role}")
            roles[role] = columns
    if "input" in roles and unused_columns(sheet, roles) and roles.keys().isdisjoint(_CHECK_ROLES):
        raise unclear(sheet, "answer", "no column is known to hold the answer", " (or answer= for none)")
    return {role: columns for role, columns in roles.items() if columns}


def unused_columns(sheet: Sheet, roles: Roles) -> list[str]:
    used = {column for columns in roles.values() for column in columns}
    return [column for column in sheet.columns if column not in used]


def unclear(sheet: Sheet, role: str, cause: str, more: str = "") -> UsageError:
    return UsageError(
        f"{sheet.where}: {cause}; name it with --map {role}=COLUMN{more}. "
        f"The columns are {_listed(sheet.columns)}"
    )


def _listed(columns: list[str]) -> str:
    return ", ".join(map(repr, columns))


def _find(name: str, columns: list[str]) -> list[str]:
    return [name] if name in columns else [c for c in columns if name_key(c) == name_key(name)][:1]


@lru_cache(maxsize=1024)
def _spellings(title: str) -> frozenset[str]:
    """The name whole, without a remark in brackets, and as each half of `问题/Question`."""
    bare = re.sub(r"[(（\[【].*", "", title)
    return frozenset(map(name_key, (title, bare, *bare.split("/"))))


def _option_columns(columns: list[str]) -> list[str]:
    """Columns A, B and so on, or `option_1`, `option_2`, in that order."""
    labels = {
        re.sub("^(option|choice|op|选项)|选项$", "", name_key(c)): c for c in columns if not c.isdecimal()
    }
    for series in ("abcdefghij", "123456789"):
        count = next((at for at, label in enumerate(series) if label not in labels), len(series))
        if count > 1:
            return [labels[label] for label in series[:count]]
    return []


def _is_expect_key(title: str) -> bool:
    column = parse_column(title)
    if column[:1] != ("expect",):
        return False
    return name_key(title).startswith("expect") or column[1].startswith(_PLAIN_KEYS) or "$" in title
