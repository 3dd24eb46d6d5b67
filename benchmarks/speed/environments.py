"""One virtual environment for each tool, with its bytecode compiled."""

import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
HOME = REPOSITORY / ".bench"

REQUIREMENTS = {
    "evalkit": ["-r", "requirements/runtime.txt", "-e", ".[ray]"],
    "pydantic-evals": ["pydantic-evals==2.82.0", "pydantic-ai-slim[openai]==2.82.0", "openai==3.76.1"],
    "inspect-ai": ["inspect-ai==0.3.298", "openai==3.76.1"],
    "aiohttp": ["-c", "requirements/runtime.txt", "aiohttp"],
}

_TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def program(tool: str, name: str = "python") -> str:
    return str(HOME / tool / "bin" / name)


def variables() -> dict[str, str]:
    """For a timed process: none of the caller's keys, proxies or Python switches."""
    home = HOME / "home"
    home.mkdir(parents=True, exist_ok=True)
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", **_TELEMETRY_OFF}


def prepare(tool: str) -> None:
    marker, wanted = HOME / tool / "installed.txt", _pins(tool)
    if not marker.exists() or marker.read_text() != wanted:
        print(f"Installing {tool} into {HOME / tool}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", HOME / tool], check=True)
        install = [program(tool), "-m", "pip", "install", "--quiet", "--compile", *REQUIREMENTS[tool]]
        subprocess.run(install, cwd=REPOSITORY, check=True)
        marker.write_text(wanted)
    if tool == "evalkit":
        # pip compiles all but an editable install.
        subprocess.run([program(tool), "-m", "compileall", "-q", REPOSITORY / "evalkit"], check=True)


def _pins(tool: str) -> str:
    words = REQUIREMENTS[tool]
    return "\n".join((REPOSITORY / word).read_text() if word.endswith(".txt") else word for word in words)
