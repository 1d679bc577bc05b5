"""Writing so that a failure leaves no partial file and spares the earlier one."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path, and move what was written there to ``path`` on success."""
    target = Path(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"cannot write {target}: the folder {target.parent} does not exist. Create it first."
        )
    # A scratch folder beside the target keeps the suffix and the file system the same.
    with tempfile.TemporaryDirectory(prefix=".rankmap-", dir=target.parent) as folder:
        scratch = Path(folder, target.name)
        yield scratch
        scratch.replace(target)
