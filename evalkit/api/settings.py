"""Settings from three layers: options beat the environment, which beats the settings file."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from evalkit.core.settings import ModelSwap, Settings
from evalkit.errors import UsageError
from evalkit.files.disk import display_path, read_dotenv, read_text
from evalkit.files.toml import line_of, parse_toml
from evalkit.files.validation import Location, describe_errors
from evalkit.secrets import Redactor
from evalkit.text.jsontext import BadJson, parse_json

_PATH_KEYS = ("judges", "reports", "baseline")
_SWAP = re.compile(r"[\w./:@-]* ?=")
_LIST_KEYS = ("cases", "scorers", "redact")


@dataclass(frozen=True)
class _Layer:
    values: dict[str, Any]
    # Names the place that set a key, for messages.
    where: Callable[[Location], str]


def load_settings(root: Path | None = None, **options: Any) -> Settings:
    """Without `root`, the settings file is looked for from the current folder upwards."""
    root = _find_root() if root is None else Path(root).absolute()
    for name, value in read_dotenv(root).items():
        os.environ.setdefault(name, value)
    return read_settings(root, options, os.environ)


def read_settings(
    root: Path, options: Mapping[str, Any], variables: Mapping[str, str], file_in: Path | None = None
) -> Settings:
    """`file_in` is the folder of the settings file, where that is another checkout's."""
    in_file = list(_file_layer(file_in or root))
    layers = [*in_file, *_environment_layers(variables), *_option_layers(options, root)]
    values: dict[str, Any] = reduce(_merge, (layer.values for layer in layers), {})
    for key in _LIST_KEYS:
        if isinstance(values.get(key), str | Path):
            values[key] = [values[key]]

    def where(location: Location) -> str:
        # `max` takes the first of equals, which is the layer that won.
        return max(reversed(layers), key=lambda layer: _depth(layer.values, location)).where(location)

    try:
        settings = Settings.model_validate(values | _choose_model(layers, len(in_file)) | {"root": root})
    except ValidationError as error:
        raise UsageError(*map(Redactor().mask_text, describe_errors(error, Settings, where))) from None
    Redactor(settings.redact)  # Refuses a bad pattern before anything runs.
    return settings


def has_settings(folder: Path) -> bool:
    return any(_file_layer(folder))


def _choose_model(layers: list[_Layer], files: int) -> dict[str, Any]:
    """A plain name in the settings file swaps nothing, or it would hide a change in the agent's own code."""
    model, swap = None, None
    for place, layer in enumerate(layers):
        if (given := layer.values.get("model")) is None:
            continue
        if not (isinstance(given, str) and _SWAP.match(given)):
            model, swap = given, ModelSwap(None, str(given)) if given and place >= files else None
            continue
        old, _, new = (part.strip() for part in given.partition("="))
        if not (old and new) or "=" in new:
            raise UsageError(f"{layer.where(('model',))}: give one model's name, or one swap as OLD=NEW")
        model, swap = new if model == old else model, ModelSwap(old, new)
    return {"model": model, "swap": swap}


def _find_root() -> Path:
    for folder in (Path.cwd(), *Path.cwd().parents):
        if has_settings(folder):
            return folder
        # Settings beyond a project's edge belong to another project.
        if (folder / "pyproject.toml").exists() or (folder / ".git").exists():
            break
    return Path.cwd()


def _file_layer(root: Path) -> Iterator[_Layer]:
    path = root / "evalkit.toml"
    if not path.exists():
        path = root / "pyproject.toml"
    if not path.exists():
        return
    text = read_text(path)
    if path.name == "pyproject.toml" and "evalkit" not in text:
        return
    document = parse_toml(text, path)
    section = document.get("tool", {}).get("evalkit") if isinstance(document.get("tool"), dict) else None
    if path.name == "evalkit.toml" and (section is None or len(document) > 1):
        section = document
    if section is None:
        return
    if not isinstance(section, dict):
        raise UsageError(f"{display_path(path)}: tool.evalkit must be a table, written [tool.evalkit]")

    def where(location: Location) -> str:
        line = line_of(text, location if section is document else ("evalkit", *location))
        return f"{display_path(path)}:{line}"

    if "swap" in section:
        raise UsageError(f"{where(('swap',))}: unknown key 'swap'; write model = \"OLD=NEW\"")
    if "root" in section:
        raise UsageError(f"{where(('root',))}: unknown key 'root'; paths are relative to this file's folder")
    yield _Layer(section, where)


def _environment_layers(environment: Mapping[str, str]) -> Iterator[_Layer]:
    """EVALKIT_TRIALS, EVALKIT_JUDGE_MODEL and so on. Other EVALKIT_ variables are not settings."""
    variables = {name: text for name, text in environment.items() if name.startswith("EVALKIT_") and text}
    for location in _locations(Settings) if variables else ():
        name = "_".join(("EVALKIT", *location)).upper()
        if name in variables:
            value: Any = variables[name]
            # A regular expression may begin with a bracket too; validation refuses what had to be JSON.
            with suppress(BadJson):
                value = parse_json(value) if value.startswith(("[", "{")) else value
            yield _layer(location, value, name)


def _locations(model: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    for key, field in model.model_fields.items():
        yield (key,)
        table = field.default_factory
        if isinstance(table, type) and issubclass(table, BaseModel) and key != "defaults":
            yield from ((key, *inner) for inner in _locations(table))


def _option_layers(options: Mapping[str, Any], root: Path) -> Iterator[_Layer]:
    for key, value in options.items():
        if value is not None and not (key == "cases" and not value):
            location = ("judge", "model") if key == "judge_model" else (key,)
            yield _layer(location, _from_here(key, value, root), f"--{key.replace('_', '-')}")


def _from_here(key: str, value: Any, root: Path) -> Any:
    """Paths in options are relative to the current folder, and those in settings to the root."""
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True)
    if root == Path.cwd():
        return value
    if key == "cases":
        return [Path(path).absolute() for path in ([value] if isinstance(value, str | Path) else value)]
    if key in _PATH_KEYS or (key == "entailment_model" and value and Path(value).is_dir()):
        return str(Path(value).absolute())
    if key in ("agent", "fixture") and isinstance(value, str):
        file, _, name = value.rpartition(":")
        if file.endswith(".py") and Path(file).is_file():
            return f"{Path(os.path.relpath(file, root)).as_posix()}:{name}"
    return value


def _layer(location: tuple[str, ...], value: Any, name: str) -> _Layer:
    for key in reversed(location):
        value = {key: value}
    return _Layer(value, lambda _: name)


def _merge(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, so that --judge-model leaves the judge's other settings alone."""
    tables = [key for key in upper if isinstance(upper[key], dict) and isinstance(lower.get(key), dict)]
    return lower | upper | {key: _merge(lower[key], upper[key]) for key in tables}


def _depth(values: Any, location: Location) -> int:
    """How much of the location a layer holds."""
    if location and isinstance(values, dict) and location[0] in values:
        return 1 + _depth(values[location[0]], location[1:])
    return 0
