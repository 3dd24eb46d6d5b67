import shlex
from pathlib import Path


def init(folder: Path = Path(), /, *, github: bool = False) -> None:
    """Write a starter project that runs at once, with no key. It overwrites nothing.

    Args:
        folder: Where to write it (the current folder).
        github: Also write a GitHub Actions workflow.
    """
    from evalkit.api.init import start_project

    started = start_project(folder, github=github)
    if started.was_set_up:
        print("This folder already has evalkit settings, so it needs no starter.")
    for file in started.written:
        print(f"wrote  {folder / file}")
    for file in started.kept:
        print(f"kept   {folder / file} (already there)")
    if github:
        print("The workflow installs requirements.txt: list evalkit there, as evalkit-agents @ git+URL.")
    print("Next: " + ("" if folder == Path() else f"cd {shlex.quote(str(folder))} && ") + "evalkit run")
