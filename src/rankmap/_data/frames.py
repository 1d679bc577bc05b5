"""Data frames of any library that narwhals knows as samples, and results as frames."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from rankmap._data.arrays import AnyArray, Array
from rankmap._data.categories import Categories, Coded, encoded, level_name, pooled
from rankmap._data.matching import find, positions
from rankmap._data.space import Names, Space


def is_frame(values: object) -> bool:
    return hasattr(type(values), "columns") and not hasattr(type(values), "to_frame")


def is_pandas(values: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.DataFrame)


def is_arrow(values: object) -> bool:
    return hasattr(type(values), "replace_schema_metadata")


def is_dask_frame(frame: object) -> bool:
    return hasattr(type(frame), "map_partitions")


def _narwhals(frame: Any) -> Any:
    import narwhals.stable.v2 as nw  # Only now: it takes longer to import than a small fit takes.

    wrapped = nw.from_native(frame, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        return wrapped.collect()
    return wrapped if isinstance(wrapped, nw.DataFrame) else nw.from_arrow(frame, backend="pyarrow")


def with_stored_index(values: Any) -> Any:
    """Return an Arrow table that holds pandas' row labels as pandas' frame."""
    record = (values.schema.pandas_metadata or {}) if is_arrow(values) else {}
    levels = record.get("index_columns", ())  # The name of a column, or the record of a range.
    is_stored = any(isinstance(level, str) or level["name"] for level in levels)
    return values.to_pandas() if is_stored else values


def opened(frame: Any) -> Any:
    """Return a frame of pandas or Dask as it is, and any other as one of narwhals."""
    frame = with_stored_index(frame)
    return frame if is_pandas(frame) or is_dask_frame(frame) else _narwhals(frame)


def category_as_frame(values: Any) -> Any:
    """Return a categorical series as a frame of one column, and anything else as it is."""
    if not hasattr(type(values), "to_frame") or not _is_category(getattr(values, "dtype", None)):
        return values
    return values.to_frame(name=values.name or "y")


def column_names(frame: Any) -> Names:
    """Return an opened frame's column names, unless they are pandas' default numbering."""
    columns = frame.columns
    columns = columns.tolist() if hasattr(columns, "tolist") else columns
    return None if columns == list(range(len(columns))) else tuple(map(str, columns))


def read(
    frame: Any, label: str, known: Space | None, observed: Space | None, *, learn: bool
) -> tuple[AnyArray, Space]:
    """Return an opened frame's numbers, and their space: the ``known`` one, if that has names.

    With ``learn``, categories may have levels that the known space does not have yet.
    """
    names = column_names(frame)
    found = names or tuple(map(str, range(len(frame.columns))))
    space = known.for_columns(names, observed) if known else Space(())
    columns, categories = space.columns or (), space.categories
    if not names and len(found) == len(columns) and set(found) != set(columns):
        names = found = columns  # Numbered columns go by position.
    if columns and (names or set(columns) <= set(found)):
        if categories and None not in find(found, space.names or ()):
            columns, categories = space.names or (), ()  # As in outputs, levels have columns.
        places = positions(found, columns, label)
    else:
        columns, places, learn = found, list(range(len(found))), True
        space = Space((len(found),), names)
        # A model that has no levels cannot take those that this frame happens to have.
        categories = () if known else tuple((found[place], ()) for place in _categorical(frame))
    if learn and categories:
        seen = tuple((name, _levels(frame, places[columns.index(name)])) for name, _ in categories)
        categories = pooled(categories, seen)
        space = Space.of_table(columns, categories, label)
    return _numbers(frame, places, columns, categories, label), space


def columns_at(frame: Any, places: Sequence[int]) -> Iterator[Any]:
    """Yield columns as series of narwhals, whether or not pandas' names for them repeat."""
    if is_pandas(frame):
        chosen = frame.take(places, axis=1).set_axis(list(map(str, places)), axis=1)
        return _narwhals(chosen).iter_columns()
    names = frame.columns
    return (frame.get_column(names[place]) for place in places)


def _dtypes(frame: Any) -> list[Any]:
    if hasattr(frame, "dtypes"):
        return frame.dtypes.tolist()
    # narwhals is slow to translate a wide frame's types, so it gets one column of each.
    own = frame.to_native()
    kinds = list(own.schema.types if is_arrow(own) else own.dtypes)
    names = dict(zip(kinds, frame.columns, strict=True))
    translated = {kind: frame.get_column(name).dtype for kind, name in names.items()}
    return [translated[kind] for kind in kinds]


def is_all_floats(frame: Any) -> bool:
    """Say whether all columns have one floating-point type, as a matrix has."""
    dtype, *others = set(_dtypes(frame))
    return not others and "float" in str(dtype).lower()


def _is_category(dtype: Any) -> bool:
    """Say whether a type of pandas, polars or narwhals is categorical."""
    is_arrow_backed = type(dtype).__name__ == "ArrowDtype" and dtype.name.startswith("dictionary")
    return is_arrow_backed or type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")


def _categorical(frame: Any) -> list[int]:
    dtypes = _dtypes(frame)
    if not any(map(_is_category, set(dtypes))):
        return []
    return [place for place, dtype in enumerate(dtypes) if _is_category(dtype)]


def _levels(frame: Any, place: int) -> tuple[str, ...]:
    """Return the levels that occur. One that is only declared would have no coefficient."""
    if is_dask_frame(frame):
        frame, place = frame.iloc[:, [place]].drop_duplicates().compute(), 0
    return tuple(map(level_name, distinct(*columns_at(frame, [place]))))


def distinct(series: Any) -> list[Any]:
    values = series.unique().drop_nulls().to_list()
    return [value for value in values if value == value and value != ""]  # NaN is missing too.


def coded(series: Any) -> Coded:
    if not (values := distinct(series)):
        return Coded([], np.full(len(series), -1))
    codes = series.replace_strict(values, list(range(len(values))), default=-1).to_numpy()
    return Coded([level_name(value) for value in values], codes.astype(int))


def _as_numbers(series: Any, name: str, label: str) -> Array:
    cells = series.to_numpy()
    if cells.dtype.kind in "OUT":
        with suppress(TypeError, ValueError):
            cells = np.where(series.is_null().to_numpy(), np.nan, cells).astype(float)
    if cells.dtype.kind not in "biufc" or cells.ndim > 1:
        raise ValueError(
            f"{label} must hold only numbers, but column {name!r} does not. Drop it or, if it "
            "holds categories, give it a categorical type."
        )
    return cells


def _numbers(
    frame: Any, places: list[int], columns: Sequence[str], categories: Categories, label: str
) -> AnyArray:
    """Return the columns at ``places`` as a matrix."""
    if is_dask_frame(frame):
        each = partial(_numbers, places=places, columns=columns, categories=categories, label=label)
        return _by_partition(each, frame)
    if not places:
        return np.empty((len(frame), 0))
    if not categories and (plain := _plain_numbers(frame, places)) is not None:
        return plain
    levels, series = dict(categories), zip(columns, columns_at(frame, places), strict=True)
    cells = [
        (name, coded(each) if name in levels else _as_numbers(each, name, label))
        for name, each in series
    ]
    return encoded(cells, categories, label)


def _plain_numbers(frame: Any, places: list[int]) -> Array | None:
    """Return columns that the library can convert in one call, and pandas with no copy."""
    if places != list(range(frame.shape[1])):
        frame = frame.take(places, axis=1) if is_pandas(frame) else frame[:, places]
    dtypes = set(_dtypes(frame))
    if not is_pandas(frame):
        is_plain = all(each.is_float() or each.is_integer() for each in dtypes)
        return frame.to_numpy() if is_plain else None
    is_plain = all(isinstance(each, np.dtype) and each.kind in "biufc" for each in dtypes)
    return frame.to_numpy(np.result_type(*dtypes)) if is_plain else None


def _by_partition(function: Any, frame: Any) -> AnyArray:
    """Return the Dask array that has a block for each of a Dask frame's partitions."""
    import dask.array

    empty = function(frame._meta)
    # Whether a column of whole numbers has gaps, and so needs floats, differs between partitions.
    dtype = np.result_type(empty.dtype, np.float32 if empty.dtype.kind in "fc" else float)
    convert = dask.delayed(lambda part: function(part).astype(dtype, copy=False))
    shape = (np.nan, empty.shape[1])
    blocks = [dask.array.from_delayed(convert(part), shape, dtype) for part in frame.to_delayed()]
    return dask.array.concatenate(blocks)


def like_frame(values: AnyArray, like: Any, names: Sequence[str]) -> Any:
    """Return a matrix as a frame of the library of ``like``, with its row labels."""
    if is_dask_frame(like):
        import dask.dataframe

        return dask.dataframe.from_dask_array(values, list(names), like.index)
    if is_pandas(rows := with_stored_index(like)):
        is_alike = len(names) == rows.shape[1] and column_names(rows) == tuple(names)
        columns = rows.columns if is_alike else list(names)  # Its own need not be text.
        frame = type(rows)(values, index=rows.index, columns=columns, copy=False)
        return frame if rows is like else type(like).from_pandas(frame)
    import narwhals.stable.v2 as nw

    backend: Any = getattr(nw.from_native(like, pass_through=True), "implementation", "pyarrow")
    return native(nw.from_numpy(values, list(names), backend=backend), like)


def native(frame: Any, like: Any) -> Any:
    """Return a frame of narwhals as one of its own library, and lazy if ``like`` is."""
    return (frame.lazy() if hasattr(type(like), "collect") else frame).to_native()
