"""Joins a Ray cluster, or starts one on this machine, for the length of a run."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from evalkit.core.settings import Settings
from evalkit.errors import UsageError

# In the form of .gitignore, which Ray honours too.
_NEVER_SHIPPED = (".env", ".env.*", ".git", ".venv", "venv", "__pycache__")
_SECONDS_TO_CONNECT = 10


@contextmanager
def connect_to_ray(settings: Settings) -> Iterator[bool]:
    """Gives whether the workers have a copy of the project, and not the folder itself."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    address = settings.ray_address or os.environ.get("RAY_ADDRESS") or None
    if address is None and "ray" not in sys.modules:
        # Read as Ray is imported. Despite its name, it keeps a cluster on loopback on every system.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    # At Ray's usual low priority, a busy machine would make the agent miss its deadlines.
    os.environ.setdefault("RAY_worker_niceness", "0")
    import ray

    if ray.is_initialized():
        # The caller's own connection, which the caller ends.
        yield bool(ray.get_runtime_context().runtime_env.working_dir())
        return
    try:
        _connect(address, settings)
        yield address is not None
    finally:
        ray.shutdown()


def _connect(address: str | None, settings: Settings) -> None:
    import ray

    options: dict[str, Any] = (
        {"runtime_env": {"working_dir": str(settings.root), "excludes": _list_excludes(settings)}}
        if address
        else {"include_dashboard": False}
    )
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        _check_address(address)
        ray.init(address or "local", logging_level=logging.WARNING, **options)
    except Exception as error:  # noqa: BLE001 - Ray raises many kinds for a cluster that it cannot use
        what = f"the Ray cluster at {address} cannot be used" if address else "Ray will not start"
        raise UsageError(f"{what}: {error}") from None
    finally:
        # Ray's own handler exits with no word on the trials that are kept.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)


def _check_address(address: str | None) -> None:
    """Ray goes on trying a wrong address for many minutes."""
    place = urlsplit(f"//{(address or '').removeprefix('ray://')}")
    if place.port:
        socket.create_connection((place.hostname, place.port), _SECONDS_TO_CONNECT).close()


def _list_excludes(settings: Settings) -> list[str]:
    """Workers need no results, and get the recordings by another way."""
    environments = (marker.parent for marker in settings.root.glob("*/pyvenv.cfg"))
    folders: list[Path] = [settings.runs_folder, settings.baseline_folder, settings.recordings_folder]
    inside = (folder for folder in (*folders, *environments) if folder.is_relative_to(settings.root))
    return [*_NEVER_SHIPPED, *(f"/{folder.relative_to(settings.root).as_posix()}/" for folder in inside)]
