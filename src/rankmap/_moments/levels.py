"""A category's entries sum to one, so no Gram matrix of them is resolved. One level less is."""

from __future__ import annotations

import numpy as np

from rankmap._data.space import Space
from rankmap._linalg.tolerances import CANCELLATION
from rankmap._moments.scatter import Gram, Scatter, rearranged


def resolved(gram: Gram, inputs: Space) -> Scatter | None:
    """Return a form of ``gram`` that loses nothing, or None if the samples must be read again."""
    if len(inputs.categories) in (0, inputs.size):  # None, or only constants.
        return gram.resolved()
    owners, squares = np.array(inputs.entry_columns), gram.input_squares
    groups = [np.flatnonzero(owners == column) for column, _ in inputs.categories]
    implied = [group[squares[group].argmax()] for group in groups]
    for group, level in zip(groups, implied, strict=True):
        # Scores, such as a map's own outputs, can stand in for levels, and need not sum to one.
        if gram.own[np.ix_(group, group)].sum().real > CANCELLATION * squares[level]:
            return None
    width = gram.products.shape[1]
    kept = np.delete(np.arange(width), implied)
    if (rest := rearranged(gram, kept, gram.inputs - len(implied)).gram().resolved()) is None:
        return None
    places = np.full(width, -1)
    places[kept] = np.arange(len(kept))
    root = rearranged(rest.root(), places, gram.inputs).root()
    for group, level in zip(groups, implied, strict=True):
        root.rows[:, level] = -root.rows[:, group].sum(axis=1)
    return root
