"""Replaces a folder so that a kill at any point leaves the old one or the new, whole."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# From fcntl.h and stdio.h.
_AT_FDCWD, _EXCHANGE = -100, 2


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder to fill, which then takes the place of `folder`. One writer at a time."""
    folder = folder.resolve()
    work = _work_folder(folder)
    restore_folder(folder)
    shutil.rmtree(work, ignore_errors=True)
    try:
        (new := work / "new").mkdir(parents=True)
        (work / ".gitignore").write_text("*\n")  # A kill may leave it behind.
        yield new
        _flush(new)
        if not folder.exists():
            new.rename(folder)
        elif not _exchange(new, folder):
            folder.rename(work / "old")
            new.rename(folder)
            (work / "old").rename(new)  # Half deleted, it must not be restored.
    finally:
        restore_folder(folder)
        if not (work / "old").exists() or folder.exists():
            shutil.rmtree(work, ignore_errors=True)


def restore_folder(folder: Path) -> None:
    """Put the old folder back if a kill came between two renames."""
    folder = folder.resolve()
    if not folder.exists():
        with suppress(OSError):
            (_work_folder(folder) / "old").rename(folder)


def _work_folder(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.tmp")


def _flush(folder: Path) -> None:
    """Force the files to disk, or a power cut could leave them empty. An fsync for each is far slower."""
    if sync := _system_call("syncfs"):
        descriptor = os.open(folder, os.O_RDONLY)
        sync(descriptor)
        os.close(descriptor)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step, if the system can.

    `os` has no such call. A kill between two renames leaves no folder until `restore_folder` runs, and
    meanwhile git would take the baseline for deleted.
    """
    paths = os.fsencode(one), os.fsencode(other)
    if linux := _system_call("renameat2"):
        return linux(_AT_FDCWD, paths[0], _AT_FDCWD, paths[1], _EXCHANGE) == 0
    if macos := _system_call("renamex_np"):
        return macos(*paths, _EXCHANGE) == 0
    return False


def _system_call(name: str) -> Callable[..., int] | None:
    import ctypes

    return None if sys.platform == "win32" else getattr(ctypes.CDLL(None), name, None)
