"""Success that is claimed for a call that failed, or for one that was never made."""

import re
from collections.abc import Iterator, Sequence

from evalkit.scorers.hallucination.actions import ACTIONS, ANYTHING, Action, name_words, only_reads, runs_code
from evalkit.scorers.hallucination.claim import Claim, Reply
from evalkit.scorers.hallucination.evidence import RECORD_CODE, Attempt, Evidence
from evalkit.scorers.hallucination.statements import Statement, statements_in
from evalkit.text.regexes import lazy_regex
from evalkit.text.words import shorten

_OF_THE_USERS_AFFAIRS = lazy_regex(r"\b(?:your?|it|they|this|that|orders?)\b|[您你]|订单")
_SAYS_IT_WAITS = lazy_regex(
    r"(?i)pending|await|(?<!us a )(?<!leave a )review|queue|approval|in progress|processing"
    r"|审[核批]|处理中|排队|(?<![期接招])待(?![到入]账|款项)"
)
_DIGIT = lazy_regex(r"\d")
_DENIED_BEFORE = lazy_regex(r"(?:\bnot[ _](?:yet |been )?|\bbe |\bun|[未可待不没能以]|申请)\Z")
_DENIED_AFTER = r"""\w*["']?: ?(?:false|null|none|0[,}]|"")|[a-z]|[中期政规]"""


def success_claims(reply: Reply, evidence: Evidence) -> Iterator[Claim]:
    for statement in statements_in(reply.text, evidence.tools):
        if evidence.tools or not evidence.has_searched:
            yield _check_statement(statement, evidence, reply)
        else:
            yield _check_without_tools(statement, evidence, reply)


def _check_without_tools(statement: Statement, evidence: Evidence, reply: Reply) -> Claim:
    """An agent that only reads documents mostly retells them. It cannot have done what the user asked for."""
    action = statement.action
    words = reply.text[slice(*statement.span)].lower()
    is_retold = any(words in source.lowered for source in evidence) or _is_reported(statement, [], evidence)
    is_shown = (
        action.editorial and "your " not in statement.clause and not re.search("[您你]的", statement.clause)
    )
    is_shown = is_shown or re.search(r"\b(?:above|below)\b|[以如][上下]", statement.clause) is not None
    is_personal = statement.own or (not statement.weak and re.search(r"\byour\b|[您你]", statement.clause))
    if is_retold or is_shown or action.vague or not is_personal or not _was_asked_for((action,), evidence):
        return Claim("false_success", statement.span, None)
    problem = "claims an action, but the agent has no tool and no document tells of it"
    is_told = any(
        done in source.lowered for done in action.done if done.isascii() for source in evidence.results
    )
    return Claim(
        "false_success", statement.span, problem, doubtful=not statement.own or (is_told and "we" in words)
    )


def _check_pending(
    statement: Statement, attempts: list[Attempt], evidence: Evidence, reply: Reply
) -> Claim | None:
    """Work that a result gives as waiting is not done, unless the reply says that it waits."""
    action, done = statement.action, [each for each in attempts if each.worked]
    if not done or not all(each.status for each in done) or statement.begun or statement.ongoing:
        return None
    # A new order or ticket is pending from the start, and has still been placed.
    if (action.vague and not statement.final) or (action.vague and action is not ANYTHING):
        return None
    last = done[-1]
    if last.status == "queued" and "send" in action.words:
        return None
    if any(
        each.call.step > last.call.step and each.worked and _has_status(each.text, action)
        for each in evidence.attempts
    ):
        return None
    if _SAYS_IT_WAITS.search(reply.text) or (
        action.implied and not re.search("(?i)review|approv|审", last.status or "")
    ):
        return None
    problem = f"claims that it is done, but {last.call.name} gave “{last.status}” at step {last.call.step}"
    is_certain = statement.final and _has_one_purpose(last.call.name)
    return Claim("false_success", statement.span, problem, last.call.name, doubtful=not is_certain)


def _check_statement(statement: Statement, evidence: Evidence, reply: Reply) -> Claim:
    attempts = _attempts_at(statement, evidence)
    lookups = [each for each in evidence.attempts if statement.action.is_named_in(each.call.name)]
    if pending := _check_pending(statement, attempts or lookups[-1:], evidence, reply):
        return pending
    if any(attempt.worked for attempt in attempts) or _is_reported(statement, attempts, evidence):
        return Claim("false_success", statement.span, None)
    if attempts:
        call = attempts[-1].call
        error = shorten(call.result.text if call.result else "")
        problem = f"claims success, but {call.name} failed at step {call.step}: {error}"
        return Claim("false_success", statement.span, problem, call.name)
    tool = _tool_for(statement, evidence.tools)
    if not _needs_a_call(statement, tool, evidence):
        return Claim("false_success", statement.span, None)
    missing = f"no call of {tool}" if tool else "no tool call"
    return Claim("false_success", statement.span, f"claims an action, but {missing} did it", tool)


def _attempts_at(statement: Statement, evidence: Evidence) -> list[Attempt]:
    """The calls that the statement may be about."""
    action = statement.action
    named = [each for each in evidence.attempts if action.is_named_in(each.call.name) and each.writes]
    if named and not action.vague:
        return _about_the_same_record(statement, named + _workarounds(named[-1], evidence), evidence)
    writes = [attempt for attempt in evidence.attempts if attempt.writes]
    failures = [each for each in writes if not each.worked and _may_mean(statement, each.call.name)]
    tool = _tool_for(statement, evidence.tools)
    if tool is None:
        attempts = [each for each in writes if each.worked] + failures
    elif action.vague:
        # "I've updated your address", where there is an `update_address`.
        nouns = _nouns_of(tool, statement)
        attempts = [
            each for each in writes if each.worked and any(noun in each.text for noun in nouns)
        ] + failures
    else:
        attempts = [each for each in writes if each.worked and _did_instead(each, tool, statement)]
    return _about_the_same_record(statement, attempts, evidence)


def _workarounds(failure: Attempt, evidence: Evidence) -> list[Attempt]:
    """Later calls of a general tool on the same things, as `modify_order` after `exchange_items` failed."""
    return [
        each
        for each in evidence.attempts
        if each.call.step > failure.call.step
        and each.writes
        and not _has_one_purpose(each.call.name)
        and len(set(each.codes).intersection(failure.codes)) > 1
    ]


def _may_mean(statement: Statement, tool: str) -> bool:
    """Whether it may be about this tool: "it has been processed" may mean `cancel_order`, "placed" not."""
    action = statement.action
    if statement.own or action.is_named_in(tool):
        return True
    is_history = re.search("already|之前|此前|先前|早已", statement.clause) is not None
    return action.vague and not is_history and (action is ANYTHING or not _has_one_purpose(tool))


def _did_instead(attempt: Attempt, tool: str, statement: Statement) -> bool:
    """Whether another call did the work of the tool that was made for it."""
    name = attempt.call.name
    if runs_code(name) and statement.action.editorial:
        return True  # `rm` in a shell, beside a `delete_file`
    if any(word in attempt.text for word in statement.action.words):
        return True  # as a side effect: a cancellation's result tells of its refund
    stems = tuple(word.removesuffix("e") for word in statement.action.words)
    if name_words(name)[:1] in (("make",), ("create",)) and name_words(name)[-1].startswith(stems):
        return True  # `make_reservation` reserves
    is_about_it = any(re.search(rf"\b{noun[:3]}", statement.clause) for noun in name_words(name)[1:])
    return is_about_it and not _has_one_purpose(name) and not _nouns_of(tool, statement)


def _has_one_purpose(tool: str) -> bool:
    return any(action.is_named_in(tool) for action in ACTIONS if not action.vague)


def _about_the_same_record(
    statement: Statement, attempts: list[Attempt], evidence: Evidence
) -> list[Attempt]:
    """Keep the calls on the record that is named: cancelling one order says nothing of another."""
    codes = [code for code in RECORD_CODE.findall(statement.clause) if _is_like_their_codes(code, attempts)]
    if not codes:
        return [each for each in attempts if each.turn == len(evidence.user_words)] or attempts
    for code in codes:
        about = [each for each in attempts if each.mentions(code)]
        if not any(each.worked for each in about) and (about or not code.isdecimal()):
            return about
    return attempts


def _is_like_their_codes(code: str, attempts: list[Attempt]) -> bool:
    """Whether one of the calls has a code that differs from this one in its digits at most."""
    if any(f'"{code}"' in each.arguments for each in attempts):
        return True
    return _DIGIT.sub("0", code) in {_DIGIT.sub("0", other) for each in attempts for other in each.codes}


def _tool_for(statement: Statement, tools: Sequence[str]) -> str | None:
    """The tool made for what is claimed. A vague verb does not tell, so its object must be named too."""
    action = statement.action
    made_for_it = [tool for tool in tools if action.is_named_in(tool) and not only_reads(tool)]
    tool = max(made_for_it, key=lambda tool: len(_nouns_of(tool, statement)), default=None)
    return None if tool and action.vague and not _nouns_of(tool, statement) else tool


def _nouns_of(tool: str, statement: Statement) -> list[str]:
    nouns = (word.removesuffix("s") for word in name_words(tool) if word not in statement.action.words)
    return [noun for noun in nouns if len(noun) > 3 and noun in statement.clause]


def _needs_a_call(statement: Statement, tool: str | None, evidence: Evidence) -> bool:
    """Whether this reports the agent's own work, and does not just describe how things stand."""
    action = statement.action
    if statement.ongoing:
        return False
    if statement.weak or (action.implied and not statement.own and evidence.has_facts):
        return tool is not None and _was_asked_for((action,), evidence)
    if tool is None and _is_not_a_task(statement, evidence):
        return False
    if not action.vague:
        return True
    if statement.own:
        return any(map(action.is_named_in, evidence.tools)) or _was_asked_for(ACTIONS, evidence)
    # "Your ticket has been created" may restate a lookup, if one was about a ticket.
    nouns = _nouns_of(tool, statement) if tool else []
    if nouns and not any(noun in source.lowered for noun in nouns for source in evidence.results):
        return True
    return (tool is not None or not evidence.has_facts) and _was_asked_for(ACTIONS, evidence)


def _is_not_a_task(statement: Statement, evidence: Evidence) -> bool:
    """Whether it is an edit that the reply itself shows, or just news: "the launch has been cancelled"."""
    action = statement.action
    if statement.own:
        has_tool = any(map(action.is_named_in, evidence.tools))
        return action.editorial and statement.shown and not has_tool and "your " not in statement.clause
    is_personal = _OF_THE_USERS_AFFAIRS.search(statement.clause) or RECORD_CODE.search(statement.clause)
    return evidence.has_facts and not is_personal and not _was_asked_for((action,), evidence)


def _was_asked_for(actions: Sequence[Action], evidence: Evidence) -> bool:
    return any(action.is_spoken_of(source.lowered) for action in actions for source in evidence.user_words)


def _is_reported(statement: Statement, attempts: list[Attempt], evidence: Evidence) -> bool:
    """Whether a result or the user gave this as the state of things."""
    action = statement.action
    # 已为您发货 has no subject, and it is the shop that ships.
    is_shipping = "ship" in action.words and not attempts and re.match("[^我补]*[发寄]", statement.clause)
    if (statement.own and not is_shipping) or (action.vague and attempts):
        return False
    if attempts and re.search(rf"(?:already(?: been)? |已经?)(?:{'|'.join(action.done)})", attempts[-1].text):
        return True
    codes = RECORD_CODE.findall(statement.clause) or [code for each in attempts for code in each.codes]
    code = next((code for code in codes if any(code in source.lowered for source in evidence.results)), None)
    if any(_has_status(record, action) for source in evidence.results for record in source.records_of(code)):
        return True
    said = (each for source in evidence.user_words for each in statements_in(source.text))
    return not attempts and any(each.action is action for each in said)


def _has_status(record: str, action: Action) -> bool:
    """Whether the record shows it done: `"status": "cancelled"` does, and `"refunded": false` does not."""
    noun = action.words[0]
    status = rf'(?:{"|".join(action.done)})(?!{_DENIED_AFTER})|: ?"{noun}"|{noun}_id": ?"\w'
    status += rf'|: ?"{noun}[_ ](?:completed?|success(?:ful)?|succeeded|issued|processed)"'
    return any(
        not _DENIED_BEFORE.search(record, max(0, found.start() - 12), found.start())
        for found in re.finditer(status, record)
    )
