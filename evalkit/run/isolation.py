"""Sets a worker up to run another checkout, with the Python programs that it starts."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from evalkit.core.objects import EVALKIT_FOLDER
from evalkit.errors import UsageError
from evalkit.git import Checkout
from evalkit.run import imports


def keep_to_checkout(checkout: Checkout, reports: Path) -> Callable[[], None]:
    """Returns a check that raises UsageError once the agent has read the other side's file, or missed one."""
    folder, own = Path(mkdtemp(dir=checkout.top.parent)), (EVALKIT_FOLDER, reports.resolve())
    edited = (checkout.source / path for path in checkout.edited)
    built = (path for path in checkout.built if "__pycache__" not in path and not path.endswith(".pyc"))
    paths: dict[str, Any] = {
        "source": str(checkout.source),
        "top": str(checkout.top),
        "shared": [str(checkout.source / path) for path in checkout.shared],
        "built": [str(checkout.top / path) for path in built],
        "edited": [str(file) for file in edited if not any(map(file.is_relative_to, own))],
        "problems": str(problems := folder / "problems"),
    }
    start = f"\nCheckoutImports(**{paths!a}).install_at_start({str(folder)!a})\n"
    (folder / "sitecustomize.py").write_bytes(Path(imports.__file__).read_bytes() + start.encode())
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))
    imports.CheckoutImports(**paths).install()

    def check() -> None:
        if problems.exists():
            raise UsageError(problems.read_text("utf-8").partition("\n")[0])

    return check
