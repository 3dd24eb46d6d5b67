"""Collects drafts, and lets in only those that are valid and new."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from evalkit.core.case import Case
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.scorers import Scoring
from evalkit.secrets import holds_placeholder
from evalkit.suite import make_suite
from evalkit.suite.importers.ids import make_id
from evalkit.suite.load import case_files
from evalkit.suite.near_duplicates import NearDuplicates
from evalkit.suite.new_files import records_in

DRAFT_TAG = "draft"

Reason = Literal["not_good", "no_input", "needs_judge", "no_expectation", "invalid", "duplicate"]


class LeftOut(Exception):
    """A trace or a model's proposal makes no draft."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


class Drafts:
    def __init__(self, settings: Settings, scoring: Scoring, out: Path) -> None:
        self.settings = settings
        self.scoring = scoring
        self.out = out
        self.records: list[dict[str, Any]] = []
        self.left_out: Counter[Reason] = Counter()
        # The first example of each reason.
        self.examples: dict[Reason, str] = {}
        # Why there are fewer drafts than there might have been: a model failed, or the money ran out.
        self.errors: list[str] = []
        # How many traces were read. None for drafts from the prompt.
        self.traces: int | None = None
        self.model: str | None = None
        self.cost: float | None = 0.0
        self.suite: list[Case] = []
        self._ids: set[str] = set()
        for record in records_in(case_files(path for path in settings.case_paths if path.exists())):
            self._ids.add(str(record["id"]))
            with suppress(ValidationError):
                self.suite.append(Case.model_validate(record))
        self._duplicates = NearDuplicates(self.suite)

    @property
    def is_complete(self) -> bool:
        """To find nothing new is a result, and to find nothing usable is not."""
        return not self.errors and bool(self.records or self.left_out["duplicate"])

    def check(self, record: dict[str, Any], tools: Sequence[dict[str, Any]] | None) -> Case:
        """Return the record as a case with the suite's defaults, or raise LeftOut."""
        try:
            suite = make_suite(
                [{"id": "draft"} | record], self.settings.defaults, lambda c: self.scoring.problems(c, tools)
            )
        except UsageError as error:
            raise LeftOut("invalid", error.problems[0].removeprefix("cases[0]: case 'draft': ")) from None
        if alike := self._duplicates.find(suite.cases[0]):
            raise LeftOut("duplicate", alike)
        return suite.cases[0]

    def add(
        self, record: dict[str, Any], origin: Any, tags: Sequence[str] = (), name: str | None = None
    ) -> None:
        """The record must be masked and checked. `name` is its id, if that is free."""
        stem = name if name and name not in self._ids else make_id(record)
        name = next(each for n in count(1) if (each := stem if n == 1 else f"{stem}-{n}") not in self._ids)
        tags = [*tags, "masked"] if holds_placeholder(record) else tags
        record = {"id": name, **record, "tags": [DRAFT_TAG, *tags], "metadata": {"draft": origin}}
        self._ids.add(name)
        self._duplicates.add(Case.model_validate(record))
        self.records.append(record)

    def leave_out(self, why: LeftOut, where: str) -> None:
        self.left_out[why.reason] += 1
        self.examples.setdefault(why.reason, f"{where}: {why.detail}" if why.detail else where)
