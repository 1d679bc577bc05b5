"""Writing so that every name holds its old or its new content, whatever stops the process.

New content is written to a hidden folder beside its destination, and renamed over the old.
"""

from __future__ import annotations

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SCRATCH_PREFIX = ".rankmap-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def destination(path: Path, *, folder: bool = False) -> Path:
    """Return where ``path`` leads through any links, or refuse to replace what is there."""
    real = Path(os.path.realpath(path))
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return real
    if stat.S_ISDIR(mode) and not folder:
        raise IsADirectoryError(f"cannot write {path}: a folder has that name. Choose another.")
    if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
        raise OSError(f"cannot write {path}: it is a pipe or a device. Name an ordinary file.")
    # Renaming would succeed all the same, and root may write to anything.
    if not (mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(
            f"cannot write {path}: it is read-only. Make it writable, or choose another name."
        )
    return real


def require_writable(path: Path) -> None:
    """Refuse a file or folder that could not be written."""
    real = destination(path, folder=True)
    with _scratch(real if real.is_dir() else real.parent, path):
        pass  # Only trying tells: on Windows, os.access does not know of access control lists.


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch file, and move what was written there to ``path`` on success."""
    target = Path(path)
    real = destination(target)
    with _scratch(real.parent, target) as folder:
        (file := folder / target.name).touch()
        _keep_mode(real, file)  # A private file is private from its first byte.
        yield file
        _move(file, destination(target))


@contextmanager
def filling(path: str | os.PathLike[str], *, last: str | None = None) -> Iterator[Path]:
    """Yield a scratch folder, and move its files into the folder ``path`` on success.

    Files already there stay, unless a new one has the same name. The one named ``last`` is
    moved after all the others.
    """
    target = Path(path)
    real = destination(target, folder=True)
    with _scratch(real if real.is_dir() else real.parent, target) as folder:
        yield folder
        if not real.is_dir():
            folder.rename(real)
            return
        names = sorted(files_under(folder), key=lambda name: name == last)
        places = {destination(target / name): name for name in names}
        if len(places) < len(names):
            raise OSError(f"cannot write {target}: some of its files are links to one another.")
        for parent in {place.parent for place in places}:
            parent.mkdir(parents=True, exist_ok=True)
        for place, name in places.items():
            _move(folder / name, place)


def files_under(folder: Path) -> list[str]:
    """Return the relative names of the files at any depth, but for unfinished ones of ours."""
    names = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(SCRATCH_PREFIX)]
        names += [Path(parent, name).relative_to(folder).as_posix() for name in files]
    return names


def _keep_mode(earlier: Path, file: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.copymode(earlier, file)


def _move(file: Path, place: Path) -> None:
    _keep_mode(place, file)
    try:
        file.replace(place)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with replacing(place) as beside:  # A link leads to another file system.
            shutil.copyfile(file, beside)


@contextmanager
def _scratch(parent: Path, target: Path) -> Iterator[Path]:
    # Not tempfile: on Windows it retries an unwritable folder for ever, and what is made in its
    # private folders keeps their owner-only permissions.
    folder = parent / (SCRATCH_PREFIX + os.urandom(6).hex())
    try:
        try:
            folder.mkdir()
        except (FileNotFoundError, NotADirectoryError):
            raise FileNotFoundError(
                f"cannot write {target}: the folder {parent} does not exist. Create it first."
            ) from None
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise
            raise PermissionError(
                f"cannot write {target}: the folder is read-only ({error.strerror}). "
                "Choose another."
            ) from None
        yield folder
    except Exception as error:
        if (code := _lack_of_room(error)) is None:
            raise
        failure = OSError(
            f"cannot write {target}: {os.strerror(code).lower()}. Make room, or write elsewhere."
        )
        raise failure from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _lack_of_room(error: BaseException | None) -> int | None:
    """Find a full disk among the causes. Some libraries only quote it in errors of their own."""
    while error is not None:
        for code in _NO_ROOM:
            if getattr(error, "errno", None) == code or os.strerror(code) in str(error):
                return code
        error = error.__context__
    return None
