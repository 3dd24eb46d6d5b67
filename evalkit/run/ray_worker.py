"""Workers on a Ray cluster. Ray is an extra, so this is imported only for `--executor ray`."""

import asyncio
import os
import sys
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import ray
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError

from evalkit.capture.loops import LoopThread
from evalkit.core.objects import describe_exception
from evalkit.errors import UsageError
from evalkit.files.disk import read_dotenv
from evalkit.llm import Gateway, ModelError
from evalkit.llm.recording import Recording
from evalkit.run.channel import dump_output, load_output
from evalkit.run.jobs import HeldUp, Job, JobOutput, WorkerLost, WorkerSetup
from evalkit.run.ray_coordinator import Coordinator, SharedPace, SharedRecordings
from evalkit.run.watchdog import Watchdog
from evalkit.run.worker import InProcessWorker

T = TypeVar("T")

_PROVIDERS = ("OPENAI_", "ANTHROPIC_")
_SECONDS_TO_CLOSE = 40


@contextmanager
def start_ray_workers(
    setup: WorkerSetup, gateway: Gateway, agent: Any, *, shipped: bool
) -> Iterator[list["RayWorker"]]:
    """One for each CPU of the cluster. `agent` is the one given to `evaluate`, if any."""
    settings = setup.settings
    try:
        pickled_agent = cloudpickle.dumps(agent)  # type: ignore[no-untyped-call]
    except Exception as error:  # noqa: BLE001 - pickling runs the user's code
        raise UsageError(
            f"the agent cannot be sent to Ray ({describe_exception(error)}); name it as module:object"
        ) from None
    # The other variables stay on this machine.
    names = {*settings.key_variables, *read_dotenv(settings.root)}
    sent = {name: value for name, value in os.environ.items() if name in names or name.startswith(_PROVIDERS)}
    shared: Any = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(Coordinator)
    coordinator = shared.remote(settings.requests_per_minute)
    recorded = ray.put(gateway.recordings.earlier if gateway.recordings else [])
    remote = _RemoteSetup(replace(setup, variables=sent, arguments=()), shipped, pickled_agent, coordinator)
    count = max(1, min(int(ray.cluster_resources().get("CPU", 0)), settings.concurrency))
    try:
        yield [RayWorker(remote, recorded, gateway) for _ in range(count)]
    finally:
        ray.kill(coordinator)


@dataclass(frozen=True)
class _RemoteSetup:
    local: WorkerSetup
    # The workers have a copy of the project as their current folder, and not the folder itself.
    shipped: bool
    # Unpickled only once the project can be imported.
    pickled_agent: bytes
    coordinator: Any
    evalkit_version: str = field(default_factory=lambda: version("evalkit-agents"))

    def apply(self) -> WorkerSetup:
        """Make an actor's process like the run's own, and return the set-up with its paths."""
        if (here := version("evalkit-agents")) != self.evalkit_version:
            raise UsageError(f"it has evalkit {here}, and this run {self.evalkit_version}; install the same")
        setup, settings = self.local, self.local.settings
        os.environ.update(setup.variables)
        root = Path.cwd() if self.shipped else settings.root

        def move(path: Path) -> Path:
            return root / path.relative_to(settings.root) if path.is_relative_to(settings.root) else path

        wanted = [Path(setup.current_folder, entry) for entry in setup.import_path]
        # Another machine's libraries are its own.
        sys.path[:0] = [str(move(path)) for path in wanted if not self.shipped or move(path) != path]
        folder = move(setup.current_folder)
        os.chdir(folder if folder.is_dir() else root)
        paths = {"root": root, "judges": move(settings.judges)}
        return replace(setup, settings=settings.model_copy(update=paths))


class RayWorker:
    """An actor, as the run sees it."""

    def __init__(self, setup: _RemoteSetup, recorded: Any, gateway: Gateway) -> None:
        self._setup, self._recorded, self._gateway = setup, recorded, gateway
        self._is_open = False
        # A thread for each trial that may come to it, and one for `close`.
        threads = gateway.settings.concurrency + 1
        actor: Any = ray.remote(_Actor)
        self._actor = actor.options(
            num_cpus=1, max_concurrency=threads, scheduling_strategy="SPREAD"
        ).remote()

    async def open(self) -> None:
        # If it has died already, its first job says so.
        with suppress(WorkerLost), _translate_errors():
            await self._actor.open.remote(self._setup, self._recorded)
            self._is_open = True

    async def run(self, job: Job) -> JobOutput:
        with _translate_errors():
            dumped, recordings = await self._actor.run.remote(job)
        output = load_output(dumped)
        try:
            for role, recording in recordings:
                assert self._gateway.recordings
                self._gateway.recordings.write(role, recording)
        except ModelError as error:
            return output._replace(halted=error.message)
        return output

    async def close(self) -> None:
        if self._is_open:
            with suppress(RayError, TimeoutError):
                await asyncio.wait_for(self._actor.close.remote(), _SECONDS_TO_CLOSE)
        self.end()

    def end(self) -> None:
        ray.kill(self._actor)

    def replace(self) -> "RayWorker":
        return RayWorker(self._setup, self._recorded, self._gateway)


class _Actor:
    """Ray calls each method on a thread of its own, and the work is done on one event loop."""

    def __init__(self) -> None:
        self._loop = LoopThread().loop
        self._watchdog = Watchdog()

    def open(self, remote: _RemoteSetup, recorded: Sequence[Recording]) -> None:
        setup, coordinator = remote.apply(), remote.coordinator
        self._gateway = Gateway(
            setup.settings,
            SharedPace(coordinator) if setup.settings.requests_per_minute else None,
            lambda redactor: SharedRecordings(recorded, redactor, coordinator),
        )
        self._worker = InProcessWorker(setup, self._gateway, cloudpickle.loads(remote.pickled_agent))
        found = self._worker.describe()
        if problems := found.problems or (found.agent and found.agent.problems):
            raise UsageError(*problems)
        self._wait(self._worker.open())

    def run(self, job: Job) -> tuple[tuple[Any, ...], list[tuple[str, Recording]]]:
        self._loop.call_soon_threadsafe(self._watchdog.watch, job, self._gateway.settings.timeout)
        output, shared = self._wait(self._worker.run(job)), self._gateway.recordings
        return dump_output(output), shared.take_unsent() if isinstance(shared, SharedRecordings) else []

    def close(self) -> None:
        self._wait(self._worker.close())

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


@contextmanager
def _translate_errors() -> Iterator[None]:
    """A trial raises nothing of the agent's, so any other error lies in how the cluster is set up."""
    try:
        yield
    except RayTaskError as error:
        if isinstance(cause := error.cause, HeldUp):
            raise cause from None
        problems = cause.problems if isinstance(cause, UsageError) else [describe_exception(cause)]
        raise UsageError(*(f"on a Ray worker: {problem}" for problem in problems)) from None
    except RayError:
        raise WorkerLost("was lost on the Ray cluster", from_outside=True) from None
