"""Gates published runs of real agents against each other, and exits 1 if the wrong ones go red."""

import argparse
from pathlib import Path

from tabulate import tabulate

from benchmarks.tau_data import Record, tau2, tau_bench
from evalkit.core.result import CaseResults, Result
from evalkit.core.run import Run, Snapshot
from evalkit.core.settings import GateSettings
from evalkit.gate import decide


def as_run(traces: list[Record]) -> Run:
    """A trial passes when the environment rewarded it."""
    cases: dict[str, CaseResults] = {}
    for trace in traces:
        case = cases.setdefault(trace["case"], CaseResults(trace["case"], "task", "scoring"))
        outcome = "pass" if trace["state"]["reward"] == 1 else "fail"
        case.results.append(Result(case.id, len(case.results), outcome, {}))
    return Run(Snapshot(trials=min(len(case.results) for case in cases.values())), cases)


def comparisons(data: Path) -> list[tuple[str, list[Record], list[Record], bool]]:
    """Each with whether the second side is known to be worse."""
    airline = tau_bench(data)
    early, late = ([trace for trace in airline if trace["trial"] in trials] for trials in ((0, 1), (2, 3)))
    plain, tuned, claude, qwen = (
        tau2(data / "tau2-bench" / f"{name}.json")
        for name in (
            "retail-gpt-4.1",
            "retail-gpt-4.1-tuned",
            "airline-claude-sonnet-4-5",
            "airline-qwen2.5-7b",
        )
    )
    return [
        ("tau-bench gpt-4o, trials 0 and 1 to 2 and 3", early, late, False),
        ("tau-bench gpt-4o, trials 2 and 3 to 0 and 1", late, early, False),
        ("tau2 retail, gpt-4.1 to its fine-tune", plain, tuned, False),
        ("tau2 retail, the fine-tune to gpt-4.1", tuned, plain, False),
        ("tau2 airline, Claude Sonnet 4.5 to Qwen2.5 7B", claude, qwen, True),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds tau-bench/ and tau2-bench/")
    table, wrong = [], False
    for name, old, new, is_worse in comparisons(parser.parse_args().data):
        baseline, run = as_run(old), as_run(new)
        decision = decide(run, baseline, GateSettings(), can_rerun=False)
        exact = decide(run, baseline, GateSettings(gate="exact"), can_rerun=False)
        found = decision.difference
        change = (
            f"{found.value * 100:+.0f} ({found.low * 100:+.0f} to {found.high * 100:+.0f})" if found else ""
        )
        suspects = sum(case.change == "suspect" for case in decision.cases.values())
        table.append([name, len(run.cases), change, suspects, decision.verdict, exact.verdict])
        wrong |= (decision.verdict == "fail") != is_worse
    headers = ["Comparison", "Cases", "Points (95% interval)", "Suspects", "Verdict", "`--gate exact`"]
    print(tabulate(table, headers, tablefmt="github"))
    return int(wrong)


if __name__ == "__main__":
    raise SystemExit(main())
