"""Runs a program in a process group of its own, and ends the whole group afterwards."""

import asyncio
import codecs
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from evalkit.processes import kill_group
from evalkit.text.terminal import Printed

MAX_OUTPUT = 16 * 2**20
SCRIPT = re.compile(r"[^-{][^{]*\.(py|[cm]?[jt]s|sh|rb|php)")
_STDERR_KEPT = 8192
# For output that is still on its way when the program exits. A child may hold the pipes for good.
_DRAIN_SECONDS = 0.5


@dataclass(frozen=True)
class ProgramResult:
    # Negative for a signal. None: it was ended for printing more than `MAX_OUTPUT`.
    code: int | None
    stdout: str
    # Only the end.
    stderr: str
    # How many characters of `stdout` had been printed when the program last asked a model.
    before_last_request: int

    @property
    def error_output(self) -> str:
        """What a failed program printed about it, without the stack frames of Node's internals."""
        printed = self.stderr.strip() or self.stdout[-_STDERR_KEPT:].strip()
        return re.sub(r"\n +at .*\bnode:internal/.*", "", printed)


async def run_program(
    arguments: Sequence[str], stdin: bytes, folder: Path, environment: Mapping[str, str], output: "Output"
) -> ProgramResult:
    """Run the program to its end. Raises OSError if it cannot start. Cancelling ends the whole group."""
    transport, _ = await asyncio.get_running_loop().subprocess_exec(
        lambda: output, *arguments, cwd=folder, env=environment, start_new_session=True
    )
    try:
        pipe = transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(stdin)
        pipe.close()
        await asyncio.wait([output.exited, output.flooded], return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait(
            [output.closed, output.flooded], timeout=_DRAIN_SECONDS, return_when=asyncio.FIRST_COMPLETED
        )
    finally:
        kill_group(transport.get_pid())
        try:
            await asyncio.wait([output.exited], timeout=_DRAIN_SECONDS)
        finally:
            transport.close()
    return ProgramResult(
        None if output.flooded.done() else transport.get_returncode(),
        output.stdout.decode("utf-8-sig", "replace"),
        output.stderr.decode("utf-8", "replace"),
        len(output.stdout[: output.before_last_request].decode("utf-8-sig", "replace")),
    )


class Output(asyncio.SubprocessProtocol):
    """What one run of a program prints. Standard error also goes to `log`."""

    def __init__(self, log: Printed) -> None:
        self._log, self._decoder = log, codecs.getincrementaldecoder("utf-8")("replace")
        self.stdout, self.stderr = bytearray(), bytearray()
        self.before_last_request = 0
        loop = asyncio.get_running_loop()
        self.exited, self.closed, self.flooded = (loop.create_future() for _ in range(3))

    def note_request(self) -> None:
        self.before_last_request = len(self.stdout)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-_STDERR_KEPT:]
            self._log.write(self._decoder.decode(data))
        elif not self.flooded.done():
            self.stdout += data
            if len(self.stdout) > MAX_OUTPUT:
                self.flooded.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)


def fixture_variables(world: object) -> dict[str, str]:
    """The `env` of a fixture's world: the variables that tell another process where to find it."""
    variables = world.get("env") if isinstance(world, dict) else getattr(world, "env", None)
    return {name: str(value) for name, value in variables.items()} if isinstance(variables, Mapping) else {}


def split_command(command: str, root: Path) -> list[str]:
    """Split a command as a shell does. Raises ValueError unless the program can be run in `root`."""
    # On Windows a backslash is part of a path.
    words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    if not words:
        raise ValueError("no program is named")
    program = words[0] if Path(words[0]).name == words[0] else str(root.absolute() / words[0])
    if (found := shutil.which(program)) is None:
        raise ValueError(f"{words[0]} is not a program that can be run: look at its path and permissions")
    if words[1:] and SCRIPT.fullmatch(words[1]) and not (root / words[1]).exists():
        raise ValueError(f"{root / words[1]} does not exist")
    return [found, *words[1:]]
