"""Remembers, in judges/calibration.json, how well each judge agreed with the labels."""

from pathlib import Path
from typing import Final, Literal

from pydantic import FiniteFloat, ValidationError

from evalkit.core.errors import UsageError
from evalkit.core.files import read_text, save, shown
from evalkit.core.jsontext import digest
from evalkit.core.model import Model
from evalkit.core.strictjson import BadJson, parse_json
from evalkit.core.versions import refuse_newer
from evalkit.judge.jury import Jury
from evalkit.judge.rubric import Rubric

VERSION: Final = 1
FILE_NAME = "calibration.json"


class Calibrated(Model):
    rubric: str
    models: tuple[str, ...]
    labels: int
    kappa: FiniteFloat


class _CalibrationFile(Model):
    version: Literal[1] = VERSION
    judges: dict[str, Calibrated] = {}


def judge_digest(jury: Jury, rubric: Rubric) -> str:
    """Changes with the models, their parameters, the votes or the rubric, which voids a calibration."""
    return digest([jury.fingerprint, rubric.text])


def read_calibrated(folder: Path) -> dict[str, Calibrated]:
    """The stored calibrations, by `judge_digest`."""
    path = folder / FILE_NAME
    if not path.exists():
        return {}
    try:
        record = parse_json(read_text(path))
        refuse_newer(record, "calibration", VERSION, shown(path))
        return _CalibrationFile.model_validate(record).judges
    except (BadJson, ValidationError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise UsageError(f"{shown(path)}:1: {cause}; delete it and run `evalkit judge calibrate`") from None


def remember_calibrated(folder: Path, judges: dict[str, Calibrated]) -> None:
    merged = dict(sorted((read_calibrated(folder) | judges).items()))
    save(folder / FILE_NAME, _CalibrationFile(judges=merged).model_dump_json(indent=2) + "\n")
