"""`pytest --evalkit`: each case is a test. Without that option, nothing here loads any more of evalkit."""

import tempfile
from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from evalkit.api.case_tests import CaseTests, Outcomes


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("evalkit").addoption(
        "--evalkit", action="store_true", help="run the project's evalkit cases, each as a test"
    )


def pytest_configure(config: pytest.Config) -> None:
    if not config.getoption("evalkit"):
        return
    from evalkit.api.case_tests import CaseTests
    from evalkit.core.errors import UsageError

    try:
        tests = CaseTests(config.rootpath)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    # `testpaths` would leave the cases out, and the session would pass without them.
    if config.args_source is not pytest.Config.ArgsSource.ARGS:
        searched = [Path(config.invocation_params.dir, arg).resolve() for arg in config.args]
        config.args += [str(file) for file in tests.files if not any(map(file.is_relative_to, searched))]
    config.pluginmanager.register(Suite(config, tests), "evalkit-suite")


class Suite:
    """The hooks of a session that asked for the cases."""

    def __init__(self, config: pytest.Config, tests: "CaseTests") -> None:
        self.tests = tests
        self._config = config
        self._outcomes: Outcomes | Exception | None = None
        # Read off the reports, which is all that the controller of pytest-xdist sees.
        self._summary: dict[str, str] | None = None
        self._a_case_is_red = False

    def outcomes(self, session: pytest.Session) -> "Outcomes":
        """The first case to be set up runs all that were selected, as one run."""
        if self._outcomes is None:
            ids = [item.name for item in session.items if isinstance(item, CaseItem)]
            shared = getattr(self._config, "workerinput", {}).get("evalkit_folder")
            try:
                self._outcomes = self.tests.run_once(ids, Path(shared)) if shared else self.tests.run(ids)
            except Exception as error:  # noqa: BLE001 - kept, or every further case would start the run again
                self._outcomes = error
        if isinstance(self._outcomes, Exception):
            pytest.fail(f"evalkit could not run: {self.tests.describe(self._outcomes)}", pytrace=False)
        return self._outcomes

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if (ids := self.tests.files.get(file_path.resolve())) is None:
            return None
        return CaseFile.from_parent(parent, path=file_path, suite=self, ids=ids)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["evalkit_folder"] = self._shared_folder

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(item, CaseItem):
            outcomes = self._outcomes
            report.evalkit = {} if outcomes is None or isinstance(outcomes, Exception) else outcomes.summary
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "evalkit"):
            self._summary = report.evalkit or self._summary or {}
            self._a_case_is_red |= report.failed

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, Any]:
        """A floor, a fall of the whole suite or a doubt can make a run red in which no one case is."""
        done = yield
        summary, is_worker = self._summary, hasattr(self._config, "workerinput")
        if summary and summary["verdict"] != "pass" and not self._a_case_is_red and not is_worker:
            place = ("evalkit", None, "evalkit's verdict")
            for when in ("call", "teardown"):
                failure = summary["text"] if when == "call" else None
                outcome: Any = "failed" if failure else "passed"
                report = pytest.TestReport("evalkit::verdict", place, {}, outcome, failure, when)
                self._config.hook.pytest_runtest_logreport(report=report)
        return done

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary:
            terminalreporter.section("evalkit")
            terminalreporter.line(self._summary["text"])
        elif self._summary is None and not self._config.option.collectonly:
            terminalreporter.line(
                "evalkit: no case ran; name the cases' folder, or no path at all", yellow=True
            )

    @cached_property
    def _shared_folder(self) -> str:
        folder = tempfile.TemporaryDirectory(prefix="evalkit-")
        self._config.add_cleanup(folder.cleanup)
        return folder.name


class CaseFile(pytest.File):
    def __init__(self, *, suite: Suite, ids: list[str], **node: Any) -> None:
        super().__init__(**node)
        self._suite = suite
        self._ids = ids

    def collect(self) -> Iterator[pytest.Item]:
        return (CaseItem.from_parent(self, name=case_id, suite=self._suite) for case_id in self._ids)


class CaseItem(pytest.Item):
    def __init__(self, *, suite: Suite, **node: Any) -> None:
        super().__init__(**node)
        self._suite = suite
        self.extra_keyword_matches.update(suite.tests.cases[self.name].tags)

    def setup(self) -> None:
        """What fails in here is an error to pytest, as it is to evalkit."""
        self._outcome = self._suite.outcomes(self.session).cases[self.name]
        if self._outcome.status == "error":
            pytest.fail(self._outcome.text, pytrace=False)

    def runtest(self) -> None:
        if self._outcome.status == "excused":
            pytest.xfail(self._outcome.text)
        if self._outcome.status == "fail":
            pytest.fail(self._outcome.text, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._suite.tests.line_of(self.name) - 1, f"case {self.name}"
