"""Gives each existing trace to its cases. One that fits none gets a case of only the defaults."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from evalkit.api.pipeline.samples import Sample
from evalkit.core.case import Case
from evalkit.core.settings import Settings
from evalkit.errors import UsageError, collect_problems
from evalkit.files.validation import did_you_mean
from evalkit.secrets import Redactor, holds_placeholder, unnumber
from evalkit.store.records import to_record
from evalkit.suite import Suite
from evalkit.suite.library import said_by_user
from evalkit.text.words import plural, shorten
from evalkit.traces import input_messages

# The task digest of a case that stands in for none, and so has no input.
NO_TASK = Case(id="none").task_digest


def is_from_logs(sample: Sample) -> bool:
    """Whether no case is known to have caused this trace, even if a run of `score` has stored it."""
    return sample.task_digest in (None, NO_TASK)


class Pairing:
    """Finds a sample's cases: by name, by all that the user said, or by the first of it."""

    def __init__(self, cases: Iterable[Case], redactor: Redactor) -> None:
        self._redactor = redactor
        self.cases = {case.id: case for case in cases}
        self._by_words: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        self._by_opening: defaultdict[str, list[str]] = defaultdict(list)
        for case in self.cases.values():
            words = _plain(m.text for each in case.inputs for m in input_messages(each) if m.role == "user")
            self._by_words[words].append(case.id)
            self._by_opening[words[0] if words else ""].append(case.id)
        self._has_masked_input = holds_placeholder(list(self._by_words))

    def same_input(self, sample: Sample) -> list[str]:
        """The cases in which the user says just what they said in the trace."""
        trace = sample.load() if self.cases else None
        if trace is None:
            return []
        history = (message for message in trace.messages if message.role == "user" and message.given)
        if not (said := [message.text for message in (*history, *said_by_user(trace))]):
            return []
        found = self._by_words.get(_plain(said), [])
        if self._has_masked_input:
            # Only a case that was made from logs has its phone numbers masked.
            record = to_record(trace)
            for masks in filter(None, (self._redactor.scan(record), self._redactor.scan_log(record))):
                found = list(dict.fromkeys((*found, *self._by_words.get(_plain(masks.apply(said)), ()))))
        return found

    def same_opening(self, sample: Sample) -> list[str]:
        return self._by_opening.get(_opening_of(sample), []) if self.cases else []

    def sure_case(self, sample: Sample) -> str | None:
        """The case that the trace names, or else the only one with its whole input."""
        if sample.case is not None:
            return sample.case if sample.case in self.cases else None
        same = self.same_input(sample)
        return same[0] if len(same) == 1 else None

    def candidates(self, sample: Sample) -> list[str]:
        if sure := self.sure_case(sample):
            return [sure]
        if sample.case is not None or not self.cases:
            return []
        opening = _opening_of(sample)
        if opening in self._by_opening:
            return self._by_opening[opening]
        # Frameworks wrap the user's words in a template. Whole words only, or "Hi" would claim "History".
        wrapped = (text for text in self._by_opening if text and f" {text} " in f" {opening} ")
        return [case_id for text in wrapped for case_id in self._by_opening[text]]


@dataclass(frozen=True)
class Paired:
    suite: Suite
    by_case: dict[str, list[Sample]]
    # The traces are logs, and no run of the suite.
    unasked: bool
    notes: tuple[str, ...]


def pair_samples(samples: Sequence[Sample], suite: Suite, settings: Settings, *, strict: bool) -> Paired:
    """With `strict`, every trace must fit a case. Otherwise the suite counts as run if half of them do."""
    finder = _CaseFinder(samples, suite, settings.redactor(), strict=strict)
    by_case: defaultdict[str, list[Sample]] = defaultdict(list)
    problems: list[str] = []
    unfitted: list[Sample] = []
    for sample in samples:
        with collect_problems(problems):
            cases = finder.cases_of(sample)
            for case in cases:
                by_case[case.id].append(sample if case.id == sample.case else replace(sample, result=None))
            # An open failure turns no gate red, so it must not take a trace out of the gate's sight.
            if not strict and is_from_logs(sample) and all(_is_open(case) for case in cases):
                unfitted += [] if sample.case in suite.places else [sample]
    if problems:
        raise UsageError(*problems)
    cases = [case for case in suite.cases if finder.is_suite_run or case.id in by_case]
    taken = {*suite.places, *(sample.case for sample in samples)}
    free_ids = (name for n in count(1) if (name := f"trace-{n}") not in taken)
    places = dict(suite.places)
    for sample in unfitted:
        case_id = sample.case or next(free_ids)
        if case_id not in places:
            places[case_id] = sample.where
            cases.append(Case(id=case_id, expect=settings.defaults, metadata={"source": sample.where}))
        by_case[case_id].append(sample)
    whole = Suite(tuple(cases), places, suite.filtered or not finder.is_suite_run)
    return Paired(whole, by_case, not finder.is_suite_run, _notes(len(unfitted), len(samples)))


class _CaseFinder:
    def __init__(self, samples: Sequence[Sample], suite: Suite, redactor: Redactor, *, strict: bool) -> None:
        named = {sample.case for sample in samples}
        self._strict = strict
        self._all = Pairing(suite.cases, redactor)
        # A case of the library shares the traces of the case or the log that it was made from.
        self._library = Pairing((c for c in suite.cases if c.failure and c.id not in named), redactor)
        self._own = Pairing((c for c in suite.cases if c.id not in self._library.cases), redactor)
        stored = not all(map(is_from_logs, samples))
        self._tasks = {case.id: case.task_digest for case in suite.cases} if stored else {}
        fits = Counter(map(self._fits_suite, () if strict else samples))
        self.is_suite_run = strict or fits[True] >= max(1, fits[False])

    def _fits_suite(self, sample: Sample) -> bool | None:
        """None for a trace of open failures only, which could as well be from the logs that gave them."""
        if not is_from_logs(sample):
            return True
        ids = (*self._own.candidates(sample), *self._library.same_input(sample))
        return any(not _is_open(self._all.cases[case_id]) for case_id in ids) or (None if ids else False)

    def cases_of(self, sample: Sample) -> list[Case]:
        if not is_from_logs(sample):
            # A run's trace no longer stands for a case that has been removed, or whose input has changed.
            ids = [
                i
                for i in (sample.case or "", *self._library.cases)
                if self._tasks.get(i) == sample.task_digest
            ]
            return [self._all.cases[case_id] for case_id in ids]
        ids = self._library.same_input(sample)
        # A failure that was made from a case has that case's input, whatever else the user went on to say.
        made_from_it = (
            i for i in self._library.same_opening(sample) if i.startswith(f"{sample.case}-failure")
        )
        known = [self._all.cases[case_id] for case_id in dict.fromkeys((*ids, *made_from_it))]
        own_id = self._own_case(sample, bool(known)) if self.is_suite_run else self._own.sure_case(sample)
        if own_id is None:
            return known
        own = self._all.cases[own_id]
        return [own, *(case for case in known if case.setup == own.setup)]

    def _own_case(self, sample: Sample, is_known_failure: bool) -> str | None:
        found = self._own.candidates(sample)
        if not found and (is_known_failure or (sample.case is None and not self._strict)):
            return None
        if not found and sample.case is None:
            only = self._own.cases or self._all.cases
            found = self._all.candidates(sample) or (list(only) if len(only) == 1 else [])
        if len(found) == 1:
            return found[0]
        if sample.case is not None:
            cause = f"the suite has no case {sample.case!r}{did_you_mean(sample.case, self._all.cases)}"
        else:
            how_many = f"{len(found)} cases begin" if found else "no case begins"
            cause = f"it names no `case`, and {how_many} with {shorten(_opening_of(sample), 60)!r}"
        raise UsageError(f"{sample.where}: {cause}")


def _is_open(case: Case) -> bool:
    return case.failure is not None and case.failure.status == "open"


def _notes(unfitted: int, traces: int) -> tuple[str, ...]:
    if not unfitted:
        return ()
    which = "these traces" if unfitted == traces else f"{unfitted:,} of the {plural(traces, 'trace')}"
    checks = "the checks that need none, and the `defaults` of the settings"
    return (f"No case fits {which}, so they got only {checks}. --cases names a suite.",)


def _plain(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(unnumber(" ".join(text.split())) for text in texts)


def _opening_of(sample: Sample) -> str:
    trace = sample.load()
    said = (message.text for message in trace.messages if message.role == "user") if trace else ()
    return _plain([next(iter(said), "")])[0]
