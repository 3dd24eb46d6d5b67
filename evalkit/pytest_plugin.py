"""`pytest --evalkit`: each case is a test. Without that option, nothing here loads any more of evalkit."""

import os
import tempfile
from collections.abc import Generator, Iterator
from fnmatch import fnmatch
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
    from evalkit.errors import UsageError

    try:
        tests = CaseTests(config.rootpath)
    except (UsageError, OSError) as error:
        raise pytest.UsageError(CaseTests.describe(error)) from None
    config.pluginmanager.register(SuitePlugin(config, tests), "evalkit-suite")


def _is_selected(file: Path, root: Path, config: pytest.Config) -> bool:
    """Whether the paths on the command line include the file. Those in `addopts` are for other tests."""
    configured = {word.rpartition("=")[2] for word in config.getini("addopts")}

    def paths(names: list[str] | None) -> list[Path]:
        return [(config.invocation_params.dir / name).resolve() for name in set(names or ()) - configured]

    places = {place.resolve() for place in (file, *file.parents, *file.resolve().parents)}
    if not places.isdisjoint(paths(config.option.ignore)):
        return False
    if any(fnmatch(str(place), str(glob)) for glob in paths(config.option.ignore_glob) for place in places):
        return False
    named = paths(config.args) if config.args_source is pytest.Config.ArgsSource.ARGS else []
    # To name the project is to name all its cases, also those that lie outside it.
    return not named or root.resolve() in named or not places.isdisjoint(named)


class SuitePlugin:
    """The hooks of a session that asked for the cases."""

    def __init__(self, config: pytest.Config, tests: "CaseTests") -> None:
        self.tests = tests
        self._config = config
        self._ids_by_file = {file.resolve(): ids for file, ids in tests.files.items()}
        self._outcomes: Outcomes | None = None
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
                self._outcomes = self.tests.not_run(ids, error)
        return self._outcomes

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if (ids := self._ids_by_file.get(file_path.resolve())) is None:
            return None
        return CaseFile.from_parent(parent, path=file_path, suite=self, ids=ids)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        """Before `-k` and the like choose: add the files that pytest skipped, and drop what it met twice."""
        found = {item.name: item for item in reversed(items) if isinstance(item, CaseItem)}
        items[:] = [item for item in items if not isinstance(item, CaseItem) or found[item.name] is item]
        for file, ids in self.tests.files.items():
            missing = [case_id for case_id in ids if case_id not in found]
            if missing and _is_selected(file, self.tests.root, self._config):
                nodeid = Path(os.path.relpath(file, self._config.rootpath)).as_posix()
                node = CaseFile.from_parent(session, path=file, nodeid=nodeid, suite=self, ids=missing)
                items += session.genitems(node)
        return (yield)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["evalkit_folder"] = self._shared_folder

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(item, CaseItem):
            report.evalkit = self._outcomes.summary if self._outcomes else {}
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "evalkit"):
            self._summary = report.evalkit or self._summary or {}
            self._a_case_is_red |= report.failed

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, Any]:
        """Add a failing test for the verdict if it is not a pass and yet no case failed, as by a floor."""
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
    def __init__(self, *, suite: SuitePlugin, ids: list[str], **node: Any) -> None:
        super().__init__(**node)
        self._suite = suite
        self._ids = ids

    def collect(self) -> Iterator[pytest.Item]:
        return (CaseItem.from_parent(self, name=case_id, suite=self._suite) for case_id in self._ids)


class CaseItem(pytest.Item):
    def __init__(self, *, suite: SuitePlugin, **node: Any) -> None:
        super().__init__(**node)
        self._suite = suite
        self.extra_keyword_matches.update(suite.tests.cases[self.name].tags)

    def setup(self) -> None:
        """A failure in setup is an error to pytest, which is what an undecided case is to evalkit."""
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
