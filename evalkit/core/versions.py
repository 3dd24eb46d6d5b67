"""Every stored format carries a version, and one from a later evalkit is refused before it is misread."""

from typing import Any

from evalkit.core.errors import UsageError


class NewerVersion(UsageError):
    """The file was written by a later version of evalkit."""


def refuse_newer(record: Any, format: str, newest: int, where: str) -> None:
    """Every stored format has a version. A later one is refused before it can be misread."""
    version = record.get("version") if isinstance(record, dict) else None
    if isinstance(version, int) and version > newest:
        raise NewerVersion(
            f"{where}: {format} version {version} is newer than this evalkit, "
            f"which reads up to version {newest}; upgrade evalkit-agents"
        )
