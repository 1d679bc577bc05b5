"""Finding the eigenspace that each learned vector belongs to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rankmap.operators._arguments import as_numbers, as_positions


class Matches(NamedTuple):
    """Each vector's best approximation from a single eigenspace.

    Attributes
    ----------
    eigenspaces : array of shape (vectors,)
        The label of the nearest eigenspace.
    coefficients : array of shape (vectors, functions)
        The best combination, which is zero outside that eigenspace.
    approximations : array
        Those combinations, shaped like the vectors.
    errors : array of shape (vectors,)
        The relative distance: 0 inside the eigenspace, and 1 at right angles to it.
    """

    eigenspaces: np.ndarray
    coefficients: np.ndarray
    approximations: np.ndarray
    errors: np.ndarray


def match_eigenspaces(
    vectors: ArrayLike, functions: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None
) -> Matches:
    """Fit each vector by least squares in every eigenspace, and keep the closest fit.

    Parameters
    ----------
    vectors : array of shape (vectors, *shape)
        Learned singular vectors, such as ``OperatorSVD.data_vectors_``.
    functions : array of shape (functions, *shape)
        The true singular functions at the same points. They need not be orthonormal there.
    labels : array of shape (functions,)
        The eigenspace of each function, such as ``SingularSystem.k``.
    weights : array shaped like one vector, optional
        The weights of the inner product.

    Examples
    --------
    >>> matches = match_eigenspaces([[0, 3, 4]], np.eye(3), labels=[0, 1, 1])
    >>> matches.eigenspaces, matches.coefficients
    (array([1]), array([[0., 3., 4.]]))
    """
    vectors, functions = as_numbers(vectors, "vectors"), as_numbers(functions, "functions")
    labels = np.asarray(labels)
    shape = functions.shape[1:]
    if not shape or functions.size == 0 or vectors.shape[1:] != shape:
        raise ValueError(
            f"vectors has shape {vectors.shape} and functions {functions.shape}. Both need one "
            "per row, sampled at the same points."
        )
    if labels.shape != functions.shape[:1]:
        raise ValueError(f"labels has shape {labels.shape}. Give one for each of the functions.")
    weights = np.ones(shape) if weights is None else as_positions(weights, "weights")
    if weights.shape != shape or (weights < 0).any():
        raise ValueError(f"weights must have shape {shape}, and none may be negative.")

    targets, basis = (
        (np.sqrt(weights) * each).reshape(-1, weights.size) for each in (vectors, functions)
    )
    if not (lengths := np.linalg.norm(targets, axis=1)).all():
        raise ValueError(f"vector {lengths.argmin()} is zero, so it lies in every eigenspace.")
    spaces = np.unique(labels)
    coefficients = np.zeros((len(targets), len(basis)), np.result_type(targets, basis))
    distances = np.empty((len(spaces), len(targets)))
    for distance, space in zip(distances, spaces, strict=True):
        members = labels == space
        coefficients[:, members] = fit = targets @ np.linalg.pinv(basis[members])
        distance[:] = np.linalg.norm(targets - fit @ basis[members], axis=1)

    nearest = spaces[distances.argmin(axis=0)]
    coefficients[labels != nearest[:, None]] = 0
    approximations = np.tensordot(coefficients, functions, axes=1)
    return Matches(nearest, coefficients, approximations, distances.min(axis=0) / lengths)
