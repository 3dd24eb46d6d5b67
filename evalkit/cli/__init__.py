"""The command line: parse the arguments, call `api`, print."""

import gc
import os
import signal
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from evalkit.cli.output import BAD_USAGE, INCONCLUSIVE, INTERRUPTED, guard_named_exports, print_problems
from evalkit.errors import UsageError
from evalkit.files.disk import describe_os_error

# Each is imported only when it is asked for, so that --help is instant.
_COMMANDS = {
    "project:init": "Set up a starter project, or your own.",
    "importing:import_": "Convert tables and other tools' suites to cases.",
    "draft:draft": "Propose cases from good logs, or from the prompt and tools.",
    "gating:run": "Run the suite, score it, compare it with the baseline, and gate.",
    "gating:baseline": "Run several trials and keep them to compare with.",
    "gating:score": "Score recorded traces or an earlier run, and gate.",
    "gating:diff": "Compare and gate two runs, or a baseline and a run.",
    "gating:merge": "Join the shards of a run, and gate the whole.",
    "blame:blame": "Find the edits that made a run red.",
    "variants:compare": "Set models, endpoints, prompts, agents or finished runs side by side.",
    "variants:ablate": "Find which rules of a prompt the cases depend on.",
    "project:check": "List every problem in the suite, without running it.",
    "audit:audit": "Find the cases that would not notice a broken agent.",
    "project:report": "Write a run's report again.",
    "project:show": "Print a case's trace.",
    "project:history": "List the runs, what changed in each, and the flakiest cases.",
    "failures:app": "Keep a library of known failures.",
    "judge:app": "Label trials, and measure the judge against the labels.",
}


def _version() -> str:
    from importlib.metadata import version

    return version("evalkit-agents")


def _app() -> App:
    app = App(
        name="evalkit",
        help="Did this change make the agent worse, where, and why?",
        version=_version,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for place, (target, summary) in enumerate(_COMMANDS.items()):
        name = target.removesuffix(":app").rpartition(":")[2].rstrip("_")
        app.command(f"evalkit.cli.{target}", name=name, help=summary, sort_key=place)
    return app


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    # CI cancels a job with SIGTERM, and the programs that a run has started must end with it.
    # A shell starts a background job with SIGINT ignored.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, signal.default_int_handler)
    # Cases and results live as long as the run, and by default the collector walks them again and again.
    gc.set_threshold(20_000, 20, 100)
    sys.exit(_exit_code())


def _exit_code() -> int:
    try:
        with guard_named_exports(sys.argv[1:]):
            code = _app()(exit_on_error=False) or 0
            if not sys.stdout.closed:
                sys.stdout.flush()
        return code
    except CycloptsError:
        return BAD_USAGE
    except UsageError as error:
        return _refuse(*error.problems)
    except OSError as error:
        # Output that could not be written would be tried again at exit, and fail in Python's own words.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return _refuse(describe_os_error(error))
    except KeyboardInterrupt:
        print("Interrupted. Finished trials are kept: go on with --resume.", file=sys.stderr)
        return INTERRUPTED
    except Exception:  # noqa: BLE001 - Python's own code for a crash, 1, would read as a regression
        os.write(2, traceback.format_exc().encode(errors="replace"))
        return INCONCLUSIVE


def _refuse(*problems: str) -> int:
    with suppress(OSError):  # The disk that holds the log may be full too.
        print_problems(problems)
    return BAD_USAGE
