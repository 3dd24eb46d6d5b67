"""The program of a worker's process: it takes jobs from a socket until the run is over."""

import asyncio
import atexit
import gc
import os
import socket
import sys
import threading
import traceback
from collections.abc import Callable

from evalkit.errors import UsageError
from evalkit.llm import Gateway
from evalkit.processes import kill_group
from evalkit.run.channel import dump_output, pack, receive, receive_blocking
from evalkit.run.isolation import keep_to_checkout
from evalkit.run.jobs import HeldUp, Job, LoadedCode, WorkerSetup
from evalkit.run.watchdog import Watchdog
from evalkit.run.worker import InProcessWorker

_SECONDS_FOR_ATEXIT = 30
_SECONDS_FOR_THREADS = 2


def main(descriptor: int) -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)  # type: ignore[union-attr]
    # Modules live as long as the process, and by default the collector walks them again and again.
    gc.freeze()
    gc.set_threshold(20_000, 5, 2)
    connection = socket.socket(fileno=descriptor)
    connection.set_inheritable(False)
    watchdog = Watchdog()
    try:
        setup: WorkerSetup = receive_blocking(connection)
        check_imports = _adopt_environment(setup)
        worker = InProcessWorker(setup, Gateway(setup.settings))
        check_imports()
        connection.sendall(pack(worker.describe()))
        asyncio.run(_serve(worker, connection, watchdog, setup.settings.timeout, check_imports))
    except UsageError as error:
        connection.sendall(pack(LoadedCode(None, None, error.problems, {})))
    except (EOFError, ConnectionError):
        # The run has been killed, so nobody else will end what the agent has started.
        kill_group(os.getpid())
    # Python would first wait for the agent's threads, which may be blocked for good.
    watchdog.exit_after(_SECONDS_FOR_ATEXIT)
    atexit._run_exitfuncs()
    if sum(not thread.daemon for thread in threading.enumerate()) > 1:
        watchdog.exit_after(_SECONDS_FOR_THREADS)


def _adopt_environment(setup: WorkerSetup) -> Callable[[], None]:
    """Make this process like the run's own. Returns a check that it has kept to its own checkout."""
    os.environ.clear()
    os.environ.update(setup.variables)
    os.chdir(setup.current_folder)
    sys.path[:], sys.argv[:] = setup.import_path, setup.arguments
    return keep_to_checkout(setup.checkout, setup.settings.reports) if setup.checkout else lambda: None


async def _serve(
    worker: InProcessWorker,
    connection: socket.socket,
    watchdog: Watchdog,
    timeout: float,
    check_imports: Callable[[], None],
) -> None:
    reader, writer = await asyncio.open_connection(sock=connection)
    running: set[asyncio.Task[None]] = set()

    async def answer(number: int, job: Job) -> None:
        watchdog.watch(job, timeout)
        try:
            reply = pack((number, dump_output(await worker.run(job))))
            check_imports()
        except (UsageError, HeldUp) as error:
            reply = pack((number, error))
        except Exception:  # noqa: BLE001 - evalkit's own fault, which the run reports
            reply = pack((number, RuntimeError(traceback.format_exc())))
        writer.write(reply)

    await worker.open()
    try:
        while message := await receive(reader):
            running.add(task := asyncio.create_task(answer(*message)))
            task.add_done_callback(running.discard)
    finally:
        await asyncio.sleep(0)  # Jobs that have just come must start before they can be ended.
        await worker.close()
