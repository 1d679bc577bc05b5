"""NumPy's .npz archives, and the sparse matrices that SciPy saves in them."""

from __future__ import annotations

from pathlib import Path
from zipfile import ZipFile

from numpy.lib import format as npy_format

from rankmap._io.dataset import Dataset
from rankmap._io.formats import npy
from rankmap._io.formats.arrays import choose, dense, require_numbers, require_stored, sparse
from rankmap._io.lazy import require_room
from rankmap._io.output import KEY, Output


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    with ZipFile(path) as archive:
        shapes, dtypes = {}, {}
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as file:
                    shapes[member[:-4]], _, dtypes[member[:-4]] = npy.read_header(file)

        def check(name: str) -> None:
            require_stored(shapes[name], dtypes[name], [archive.getinfo(f"{name}.npy").file_size])
            require_room(shapes[name], dtypes[name])

        if key is None and {"format", "shape", "data"} <= shapes.keys():
            from scipy.sparse import load_npz

            require_numbers(dtypes["data"])
            for name in shapes:
                check(name)
            return sparse(load_npz(path), samples_last)
        name = choose(shapes, key)
        require_numbers(dtypes[name])
        check(name)
        with archive.open(f"{name}.npy") as file:
            return dense(npy_format.read_array(file, allow_pickle=False), samples_last)


def write(path: Path, output: Output) -> None:
    with ZipFile(path, "w") as archive, archive.open(f"{KEY}.npy", "w", force_zip64=True) as file:
        npy.write_stream(file, output)
