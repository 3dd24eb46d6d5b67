"""Writes the difference between two sets of files as a patch for `git apply`."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from evalkit.blame.change import Files

# The user's own settings must not change the format.
_DIFF = (
    *("git", "-c", "core.autocrlf=false", "-c", "diff.suppressBlankEmpty=false", "diff", "--no-index"),
    *("--binary", "--no-prefix", "--no-renames", "--no-color", "--no-ext-diff", "--no-textconv", "-U3"),
)


def make_patch(before: Files, after: Files) -> bytes:
    """Both have the same paths."""
    with TemporaryDirectory() as folder:
        for side, files in (("a", before), ("b", after)):
            Path(folder, side).mkdir()
            for name, data in files.items():
                if data is not None and before[name] != after[name]:
                    (path := Path(folder, side, name)).parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(data)
        return subprocess.run([*_DIFF, "a", "b"], cwd=folder, capture_output=True, check=False).stdout
