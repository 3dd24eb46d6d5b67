"""Keeps what `evalkit blame` found in the folder of the run that it explains."""

import json
from pathlib import Path

from evalkit.core.blame import Blame
from evalkit.errors import refuse_newer
from evalkit.files.disk import display_path, explain_write_errors, read_text, save
from evalkit.secrets import Redactor
from evalkit.store.records import mask_record, reading
from evalkit.text.jsontext import to_json

FINDINGS = "blame.json"
PATCH = "blame.patch"
_VERSION = 1


def write_blame(folder: Path, blame: Blame, patch: bytes, redactor: Redactor) -> Blame:
    """Replace any earlier findings, and return these as written, with secrets masked."""
    text = patch.decode(errors="replace")
    with explain_write_errors(folder / PATCH):
        (folder / PATCH).unlink(missing_ok=True)
        # A masked patch would not apply.
        if redactor.mask_text(text) != text:
            note = "No patch is written, since it would hold a secret. Revert the lines by hand."
            blame = blame.model_copy(update={"notes": (*blame.notes, note)})
        elif patch:
            (folder / PATCH).write_bytes(patch)
            blame = blame.model_copy(update={"has_patch": True})
    record = mask_record(blame.model_dump(mode="json"), redactor, keep=("commit",))
    save(folder / FINDINGS, to_json({"version": _VERSION} | record, indent=2) + "\n")
    return Blame.model_validate(record)


def read_blame(folder: Path) -> Blame | None:
    if not (path := folder / FINDINGS).exists():
        return None
    with reading(path):
        record = json.loads(read_text(path))
        refuse_newer(record, "evalkit-blame", _VERSION, display_path(path))
        del record["version"]
        return Blame.model_validate(record)
