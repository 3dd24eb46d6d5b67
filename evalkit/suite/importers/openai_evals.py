"""An OpenAI evals registry file, which names each eval's grader and samples. Samples alone are a table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalkit.errors import UsageError
from evalkit.suite.importers.imported import (
    Checks,
    Format,
    ImportedCase,
    Unconvertible,
    contains,
    one_of,
    starts_with,
)
from evalkit.suite.importers.references import judged_checks, reference_checks
from evalkit.suite.importers.source import Source, read_values
from evalkit.text.jsontext import parse_json


def recognises(source: Source) -> bool:
    return bool(_evals(source))


def convert(source: Source) -> Iterator[ImportedCase]:
    for name, spec in _evals(source).items():
        args = spec["args"]
        grader = spec["class"].rpartition(":")[2]
        grader = args.get("modelgraded_spec", grader) if grader == "ModelBasedClassify" else grader
        if grader == "FuzzyMatch":
            source.note(
                source.name,
                "FuzzyMatch passes any part of the ideal answer; here it is matched or judged whole",
            )
        for where, sample in read_values(_find_samples(source, args["samples_jsonl"])):
            kept = {key: value for key, value in sample.items() if key not in ("input", "ideal")}
            keys = {"input": sample.get("input", sample), "tags": [name]}
            case = ImportedCase(where, None, keys, metadata=kept)
            with case.converting(where, grader, spec | {"ideal": sample.get("ideal")}):
                case.require(_checks(grader, args, sample))
            yield case


def _evals(source: Source) -> dict[str, Any]:
    specs = {
        name: spec for name, spec in source.document.items() if isinstance(spec, dict) and "class" in spec
    }
    return {name: spec for name, spec in specs.items() if "samples_jsonl" in str(spec.get("args"))}


def _find_samples(source: Source, name: str) -> Path:
    """A registry keeps `data/` beside `evals/`."""
    folder = source.path.absolute().parent
    for path in (
        folder.parent / "data" / name,
        folder / "data" / name,
        folder / name,
        folder / Path(name).name,
    ):
        if path.is_file():
            return path
    raise UsageError(f"{source.name}: its samples, {name}, are neither in ../data nor beside it")


def _checks(grader: str, args: dict[str, Any], sample: dict[str, Any]) -> Checks:
    if args.get("num_few_shot"):
        raise Unconvertible("its few-shot examples are not in the input")
    if grader == "closedqa":
        return {"judge": [sample.get("criteria") or args["modelgraded_spec_args"]["criteria"]]}
    if grader not in ("Match", "Includes", "FuzzyMatch", "JsonMatch", "fact"):
        raise Unconvertible("evalkit has no check that means the same")
    ideals = sample["ideal"] if isinstance(sample["ideal"], list) else [sample["ideal"]]
    if grader in ("FuzzyMatch", "fact"):
        return judged_checks(ideals) if grader == "fact" else reference_checks(ideals)
    if grader == "JsonMatch":
        return {"answer": {"$json": one_of([{"$literal": parse_json(ideal)} for ideal in ideals])}}
    ignore_case = bool(args.get("ignore_case"))
    found = [starts_with(i) if grader == "Match" else contains(i, ignore_case=ignore_case) for i in ideals]
    return {"answer": {"$verbatim": one_of(found)}}


FORMAT = Format("an OpenAI evals registry file", recognises, convert)
