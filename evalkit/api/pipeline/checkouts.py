"""Plans a run of the agent as it is in another checkout, on the working tree's cases and scoring."""

import json
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from evalkit.api.pipeline.plan import Plan
from evalkit.api.settings import has_settings, read_settings
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.files.disk import read_dotenv
from evalkit.git import Checkout
from evalkit.git.repository import REPOSITORY_VARIABLES
from evalkit.run.jobs import WorkerSetup
from evalkit.run.start import start_pool

# The settings that say which agent runs. Each checkout has its own; the rest are the working tree's.
AGENT_KEYS = ("agent", "model", "swap", "base_url", "api_key_env", "params", "command", "http", "fixture")
_PYTHON_PROJECT = ("pyproject.toml", "setup.py")
_PROGRAM_SUFFIXES = ("", ".py", ".js", ".mjs", ".cjs", ".jar", ".exe")


def plan_checkout(plan: Plan, checkout: Checkout) -> Plan:
    """Load the checkout's agent in a worker of its own. Raises UsageError if it cannot run.

    Its traces are scored by `plan`, whose worker must outlast it.
    """
    try:
        return _plan_checkout(plan, checkout)
    except UsageError as error:
        raise UsageError(*(each.replace(f"{checkout.top}{os.sep}", "") for each in error.problems)) from None


def _plan_checkout(plan: Plan, checkout: Checkout) -> Plan:
    own = read_checkout_settings(plan, checkout)
    if own.root == plan.settings.root:
        raise UsageError("git ignores the project's folder, so it has no other version of it")
    if (own.agent or "").startswith(("http://", "https://")):
        raise UsageError(
            "an agent at a URL is the same server at every commit; serve both, and use `evalkit compare`"
        )
    _refuse_built_program(own, checkout)
    setup = _describe_worker(plan, checkout, own)
    pool, found = start_pool(setup, scored_by=plan.pool)
    if problems := (*found.problems, *(found.agent.problems if found.agent else ())):
        pool.end()
        raise UsageError(*map(pool.gateway.redactor.mask_text, problems))
    return replace(plan, pool=pool, agent=found.agent, setup=setup)


def read_checkout_settings(plan: Plan, checkout: Checkout) -> Settings:
    """The checkout's settings, under the same options. If it names no agent, the working tree's serve."""
    here, root = plan.settings, checkout.locate(plan.settings.root)
    if has_settings(root):
        own = read_settings(here.root, plan.request.options, _list_variables(plan, checkout), file_in=root)
        if own.agent:
            return own.model_copy(update={"root": root})
    return here.model_copy(update={"root": root, "accepted_drops": {}})


def _describe_worker(plan: Plan, checkout: Checkout, own: Settings) -> WorkerSetup:
    assert plan.setup
    here, setup = plan.settings, plan.setup
    fields = {key: getattr(own, key) for key in AGENT_KEYS}
    fields |= {key: checkout.locate_in(fields[key]) for key in ("agent", "fixture") if fields[key]}
    # Recordings are shared. Scorers run in the working tree's worker, and import its code.
    fields |= {"root": own.root, "reports": here.root / here.reports, "scorers": ()}
    for folder in (own.root, current := checkout.locate(setup.current_folder)):
        folder.mkdir(parents=True, exist_ok=True)

    installed = [str(folder) for folder in _find_installed(checkout, own)]
    variables = _list_variables(plan, checkout)
    # `uv run` would else install the checkout into the environment that it shares with the working tree.
    variables["UV_NO_SYNC"] = "1"
    # For the programs that the agent starts.
    if entries := list(filter(None, (variables.get("PYTHONPATH"), *installed))):
        variables["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(entries))
    return replace(
        setup,
        settings=here.model_copy(update=fields),
        variables=variables,
        current_folder=current,
        import_path=(*installed, *setup.import_path),
        checkout=checkout,
    )


def _list_variables(plan: Plan, checkout: Checkout) -> dict[str, str]:
    """The environment before any agent was imported, with the checkout's own `.env` where git tracks that."""
    assert plan.setup
    root = plan.settings.root
    here, own = read_dotenv(root), read_dotenv(checkout.locate(root))
    if not (checkout.locate(root) / ".env").exists():
        own = here
    given = {name: value for name, value in plan.setup.variables.items() if here.get(name) != value}
    variables = (own | given).items()
    return {
        name: checkout.locate_in(value, if_there=True)
        for name, value in variables
        if name not in REPOSITORY_VARIABLES
    }


def _find_installed(checkout: Checkout, settings: Settings) -> Iterator[Path]:
    """The checkout's folders for packages that `pip install .` may have copied from the working tree."""
    environments = (checkout.source / path for path in checkout.shared)
    sites = [str(site) for each in environments for site in each.glob("lib/python*/site-packages")]
    packages: dict[Path, set[str]] = {}
    if (settings.agent or "").startswith("cmd:"):
        # A program's environment may be anywhere, as Poetry's and conda's are.
        above = (settings.root, *settings.root.parents)
        packages = {each: set() for each in above if any((each / name).is_file() for name in _PYTHON_PROJECT)}
    for distribution in distributions(path=[*sys.path, *sites]):
        with suppress(ValueError, KeyError):
            address = urlsplit(json.loads(distribution.read_text("direct_url.json") or "{}")["url"])
            if address.scheme == "file":
                names = {file.parts[0] for file in distribution.files or () if file.suffix == ".py"} - {".."}
                packages[checkout.locate(Path(url2pathname(address.path)))] = names
    for project, names in packages.items():
        if project.is_relative_to(checkout.top) and project.is_dir():
            found = (
                path for name in sorted(names) for depth in ("", "*/") for path in project.glob(depth + name)
            )
            holds_packages = (project / "src").is_dir() and not (project / "src/__init__.py").exists()
            yield project / "src" if holds_packages else next(found, project / "any").parent


def _refuse_built_program(settings: Settings, checkout: Checkout) -> None:
    """A program that git ignores was built from the working tree, so both sides would run the same."""
    if not (settings.agent or "").startswith("cmd:"):
        return
    here = checkout.source / settings.root.relative_to(checkout.top)
    with suppress(ValueError):
        for word in shlex.split((settings.agent or "").removeprefix("cmd:"))[:2]:
            file = Path(os.path.normpath(here / word))
            if os.path.isfile(file) and file.is_relative_to(checkout.source) and _is_built(file, checkout):  # noqa: PTH113
                raise UsageError(
                    f"git ignores {word}, so this commit has no version of it; let the agent's command "
                    "run the source, or build into dist/, build/, out/ or target/"
                )


def _is_built(file: Path, checkout: Checkout) -> bool:
    inside = file.relative_to(checkout.source)
    is_tool = "node_modules" in inside.parts or any(
        (file.parents[1] / mark).exists() for mark in ("pyvenv.cfg", "conda-meta")
    )
    return checkout.is_ignored(file) and not is_tool and file.suffix in _PROGRAM_SUFFIXES
