"""Matrix Market files."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from scipy.io import mminfo, mmread

from rankmap._io.dataset import Dataset
from rankmap._io.formats.arrays import dense, forbid_key, sparse
from rankmap._io.lazy import require_room


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    forbid_key(key)
    rows, columns, entries, layout, _, _ = mminfo(path)
    if layout == "array":
        require_room((rows, columns), np.float64)
        return dense(np.asarray(mmread(path)), samples_last)
    require_room((entries, 3), np.float64)
    return sparse(mmread(path, spmatrix=False), samples_last)
