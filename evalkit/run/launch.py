"""Starts and ends a worker's process. It imports little, so that a command can start one before all else."""

import socket
import subprocess
import sys
import weakref

from evalkit.processes import kill_group

_MAIN = "import sys; sys.path[:] = sys.argv[2:]; from evalkit.run.serve import main; main(int(sys.argv[1]))"

_started_ahead: list["Child"] = []


class Child:
    """A process that waits for its `WorkerSetup` on `socket`. It ends with this object at the latest."""

    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            theirs.set_inheritable(True)
            command = [sys.executable, "-c", _MAIN, str(theirs.fileno()), *map(str, sys.path)]
            # In a session of its own, so that Ctrl-C reaches the run and not the agent or its programs.
            self.process = subprocess.Popen(command, close_fds=False, start_new_session=True)
        self.kill = weakref.finalize(self, _kill, self.process, self.socket)


def start_worker_ahead() -> None:
    """For the next call of `take_child`, so that its imports run beside the command's own."""
    _started_ahead.append(Child())


def take_child() -> Child:
    return _started_ahead.pop() if _started_ahead else Child()


def _kill(process: subprocess.Popen[bytes], connection: socket.socket) -> None:
    kill_group(process.pid)
    process.wait()
    connection.close()
