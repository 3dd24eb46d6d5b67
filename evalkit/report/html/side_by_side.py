"""The trials that the page of a comparison or an ablation holds, so that it can be sent alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from markupsafe import Markup

from evalkit.core.result import Result, Tally
from evalkit.report.html.trial_data import LEAST_SHARE, ROOM, equal_share, script_json, trial_in_full
from evalkit.report.variant import Variant, passes_text

STYLES = ("case.css", "variants.css")
SCRIPTS = ("dom.js", "trial.js", "side_by_side.js")


class SideBySide(NamedTuple):
    """One case in several variants."""

    case: str
    variants: Sequence[Variant]
    # Tells apart the views of one case.
    group: str = ""

    @property
    def link(self) -> str:
        return "#case?" + urlencode({"id": self.case} | ({"of": self.group} if self.group else {}))


def side_by_side_data(views: Sequence[SideBySide], page: Path) -> Markup:
    """JSON for the page's scripts. Views for which no room is left have no trials."""
    trials = sum(len(view.variants) for view in views)
    share, places = equal_share(ROOM, trials), ROOM // LEAST_SHARE
    cases = []
    for view in views:
        places -= len(view.variants)
        cases.append({"id": view.case, "of": view.group, "sides": _sides(view, share if places >= 0 else 0)})
    return Markup(script_json({"cases": cases, "home": f"/{page.parent.name}/{page.name}"}))


def _sides(view: SideBySide, share: int) -> list[dict[str, Any]]:
    ran = [
        (variant.name, stored, samples)
        for variant in view.variants
        if (stored := variant.stored) and view.case in stored.run.cases
        if (samples := stored.run.cases[view.case].samples)
    ]
    best = max((_rate(samples) for _, _, samples in ran), default=0)
    sides = []
    for name, stored, samples in ran:
        # The best show a pass and the others a failure, so that there is a difference to see.
        order = ("pass", "fail", "error") if _rate(samples) == best else ("fail", "pass", "error")
        shown = min(samples, key=lambda result: order.index(result.outcome))
        trial = trial_in_full(stored, shown, share) if share else None
        sides.append({"name": name, "passes": passes_text(Tally.of(samples)), "trial": trial})
    return sides


def _rate(samples: list[Result]) -> float:
    tally = Tally.of(samples)
    return tally.passed / max(tally.passed + tally.failed, 1)
