"""The whole encoder and decoder."""

from __future__ import annotations

from math import prod

from array_api_compat import array_namespace

from rankmap.networks._arrays import Array, as_floats, largest
from rankmap.networks._gram_schmidt import GramSchmidtNetwork
from rankmap.networks._pca import PCANetwork


class SpectralNetwork:
    """The paper's whole encoder and decoder, which learn a linear operator from pairs.

    A `GramSchmidtNetwork` orthonormalises the images and carries the data along. A `PCANetwork`
    then finds the principal axes of those data, from their n × n inner products. The result is
    the SVD ``F φ = θ ψ`` of the operator on the span of the images.

    Parameters
    ----------
    images, data : array of shape (n, ...)
        Pairs ``y = F x``, free of noise.
    epsilon : float, default 0
        For the `GramSchmidtNetwork`.
    depth : int, optional
        For the `PCANetwork`.

    Attributes
    ----------
    singular_values : array of shape (rank,)
        The values θ whose squares are above rounding, in falling order.
    image_vectors, data_vectors : array of shape (rank, ...)
        φ and ψ, each shaped like a sample.
    gram_schmidt : GramSchmidtNetwork
    pca : PCANetwork

    Examples
    --------
    >>> network = SpectralNetwork([[1, 1], [1, 0]], [[2, 1], [2, 0]])  # F = diag(2, 1)
    >>> network.singular_values.round(12), network.solve([[4, 3]]).round(12)
    (array([2., 1.]), array([[2., 3.]]))
    """

    def __init__(
        self, images: Array, data: Array, *, epsilon: float = 0.0, depth: int | None = None
    ) -> None:
        if data is None:
            raise TypeError("data must hold the measurement of each image, not None.")
        self.gram_schmidt = GramSchmidtNetwork(images, data, epsilon=epsilon)
        images, data = self.gram_schmidt.images, self.gram_schmidt.data
        xp, count = array_namespace(images), images.shape[0]
        peak = largest(xp, data)  # The PCA takes fourth powers, which could overflow.
        rows = xp.reshape(data, (count, -1)) / peak
        self.pca = PCANetwork(xp.conj(rows) @ rows.T, depth=depth)

        squares = self.pca.values
        rank = int(xp.count_nonzero(squares > 16 * count * xp.finfo(rows.dtype).eps * squares[0]))
        mixtures = self.pca.vectors[:rank, :]
        self.singular_values = xp.sqrt(squares[:rank]) * peak
        self.image_vectors = xp.tensordot(mixtures, images, axes=1)
        self.data_vectors = xp.tensordot(mixtures / self.singular_values[:, None], data, axes=1)

    def encode(self, data: Array) -> Array:
        """Return the codes ``⟨y, ψ⟩`` of a batch of data, in an array (samples, rank)."""
        return _coordinates(data, self.data_vectors, "data")

    def decode(self, codes: Array) -> Array:
        """Return the images ``Σ code φ / θ``. Codes cut to their first columns truncate the sum."""
        xp, (codes, vectors) = as_floats(codes=codes, vectors=self.image_vectors)
        if codes.ndim != 2 or codes.shape[1] > vectors.shape[0]:
            raise ValueError(
                f"codes must have shape (samples, at most {vectors.shape[0]}), "
                f"not {tuple(codes.shape)}."
            )
        rank = codes.shape[1]
        return xp.tensordot(codes / self.singular_values[:rank], vectors[:rank, ...], axes=1)

    def solve(self, data: Array) -> Array:
        """Return the images of least norm, in the training span, that best explain the data."""
        return self.decode(self.encode(data))

    def predict(self, images: Array) -> Array:
        """Return the data ``Σ θ ⟨x, φ⟩ ψ`` of a batch of images."""
        codes = _coordinates(images, self.image_vectors, "images") * self.singular_values
        xp, (codes, vectors) = as_floats(codes=codes, vectors=self.data_vectors)
        return xp.tensordot(codes, vectors, axes=1)


def _coordinates(samples: Array, vectors: Array, name: str) -> Array:
    xp, (samples, vectors) = as_floats(**{name: samples, "vectors": vectors})
    shape = tuple(vectors.shape[1:])
    if tuple(samples.shape[1:]) != shape:
        raise ValueError(
            f"{name} must be a batch of samples of shape {shape}, not {tuple(samples.shape)}."
        )
    rows, basis = (xp.reshape(each, (each.shape[0], prod(shape))) for each in (samples, vectors))
    return rows @ xp.conj(basis).T
