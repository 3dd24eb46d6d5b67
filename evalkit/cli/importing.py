"""The `import` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from evalkit.files.disk import display_path
from evalkit.text.words import plural, some_of

if TYPE_CHECKING:
    from evalkit.api.import_cases import ImportedFile


def import_(
    *files: Path,
    out: Path | None = None,
    mapping: Annotated[list[str] | None, Parameter(name="--map")] = None,
) -> None:
    """Convert tables and other tools' suites to cases. It overwrites nothing.

    Args:
        files: CSV, TSV, xlsx, JSON or JSON Lines tables; promptfoo, DeepEval, ADK, pydantic-evals or
            OpenAI evals suites.
        out: The one file to write. Unless named, cases/NAME.jsonl for each file.
        mapping: ROLE=COLUMN, such as input=Frage or answer=Antwort. May be repeated.
    """
    from evalkit.api.import_cases import import_cases
    from evalkit.api.settings import load_settings
    from evalkit.report.escape import escape_log

    settings = load_settings()
    imported, redactor = import_cases(settings, files, out, mapping or ()), settings.redactor()
    for line in (line for file in imported for line in _describe(file)):
        print(escape_log(redactor.mask_text(line)))


def _describe(file: "ImportedFile") -> Iterator[str]:
    wrote = f"wrote {plural(len(file.cases), 'case')} to {display_path(file.out)}"
    yield f"Read {display_path(file.path)} as {file.format}, and {wrote}."
    places: dict[str, dict[str, None]] = {}
    for where, text in file.notes:
        places.setdefault(text, {})[where] = None
    yield from (f"  {some_of(list(where), 3)}: {text}" for text, where in places.items())
    if judged := sum(any("judge" in expect for expect in case.expects) for case in file.cases):
        yield f"{plural(judged, 'case')} will need a judge; name its model with --judge-model."
    if unconverted := [case.unconverted for case in file.cases if case.unconverted]:
        yield "Not converted, and kept in `metadata.unconverted`:"
        yield from dict.fromkeys(f"  {where}: {text}" for notes in unconverted for where, text in notes)
        count = plural(len(unconverted), "case")
        yield f"{count} cannot pass yet. Write the missing checks, and delete `expect.unconverted`."
