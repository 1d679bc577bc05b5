"""Writing so that a failure leaves no partial file and spares the earlier one."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


def require_folder(target: Path) -> None:
    """Refuse a path whose folder is missing or cannot be written to."""
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"cannot write {target}: the folder {target.parent} does not exist. Create it first."
        )
    if not os.access(target if target.is_dir() else target.parent, os.W_OK):
        raise PermissionError(f"cannot write {target}: the folder is read-only. Choose another.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path, and move what was written there to ``path`` on success."""
    target = Path(path)
    require_folder(target)
    # A scratch folder beside the target keeps the suffix and the file system the same.
    with tempfile.TemporaryDirectory(prefix=".rankmap-", dir=target.parent) as folder:
        scratch = Path(folder, target.name)
        yield scratch
        if target.is_dir():
            raise IsADirectoryError(f"cannot write {target}: it is a folder. Name a file.")
        if target.exists():  # A private file stays private.
            shutil.copymode(target, scratch)
        scratch.replace(target)


@contextmanager
def filling(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch folder, and move its files into the folder ``path`` on success.

    Files already there stay, unless a new one has the same name.
    """
    target = Path(path)
    if not target.is_dir():
        with replacing(target) as scratch:
            scratch.mkdir()
            yield scratch
        return
    with tempfile.TemporaryDirectory(prefix=".rankmap-", dir=target) as folder:
        new, old = Path(folder, "new"), Path(folder, "old")
        new.mkdir()
        yield new
        names = [file.relative_to(new) for file in new.rglob("*") if file.is_file()]
        if taken := [target / name for name in names if (target / name).is_dir()]:
            raise IsADirectoryError(f"cannot write {taken[0]}: a folder has that name. Move it.")
        moves = [(target / name, old / name) for name in names if (target / name).exists()]
        _move_all([*moves, *((new / name, target / name) for name in names)])


@contextmanager
def replacing_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Like `replacing`, where ``path`` may be a folder, which goes with all that it holds."""
    target = Path(path)
    if not target.exists():
        with replacing(target) as scratch:
            yield scratch
        return
    with tempfile.TemporaryDirectory(prefix=".rankmap-", dir=target.parent) as folder:
        yield Path(folder, "new")
        _move_all([(target, Path(folder, "old")), (Path(folder, "new"), target)])


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move, or undo those made."""
    with ExitStack() as undo:
        for origin, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            origin.replace(destination)
            undo.callback(destination.replace, origin)
        undo.pop_all()
