"""The `audit` command."""

from evalkit.cli.options import CaseOptions, Cases, Json, make_request
from evalkit.cli.output import EXIT_CODES, claim_stdout, print_json


def audit(
    run: str | None = None,
    /,
    *,
    cases: Cases = None,
    case_options: CaseOptions | None = None,
    judge: bool = False,
    judge_model: str | None = None,
    json: Json = False,
) -> int:
    """Damage passing traces and score them again, to find the cases that would not notice a broken agent.

    It runs no agent. The exit code is 1 if a case is toothless.

    Args:
        run: A run's id or folder, or a baseline's folder. Unless named, the latest run, or else the baseline.
        judge: Also ask the judge, about the damage that a judged case's other checks miss.
        judge_model: The judge's model, if it is not the agent's.
    """
    stdout = claim_stdout()
    from rich.console import Console

    from evalkit.api.audit import audit_suite
    from evalkit.report.audit import audit_json, print_audit

    request = make_request({"cases": cases, "judge_model": judge_model}, case_options)
    found = audit_suite(run, request, judge=judge)
    if json:
        print_json(audit_json(found), stdout)
    else:
        print_audit(found, Console(file=stdout))
    return EXIT_CODES[found.verdict]
