"""The Gram–Schmidt network, and the QR network that it makes."""

from __future__ import annotations

from typing import Any, NamedTuple

from array_api_compat import device

from rankmap.networks._arrays import Array, as_count, as_epsilon, as_floats, squared_norm


def activation(x: Array, epsilon: float) -> Array:
    """Return ``σ_ε(x) = x / √(‖x‖² + ε²)``, for each vector along the last axis.

    Examples
    --------
    >>> activation([3, 0], epsilon=4.0)
    array([0.6, 0. ])
    """
    xp, (x,) = as_floats(x=x)
    squared = squared_norm(xp, x)[..., None] + as_epsilon(epsilon) ** 2
    return x / xp.sqrt(xp.where(squared > 0, squared, xp.ones_like(squared)))


class Layer(NamedTuple):
    """Layer j of a `GramSchmidtNetwork`.

    Attributes
    ----------
    weights : array of shape (j,)
        ``c_i = ⟨x_j, x̄_i⟩`` for the earlier layers i.
    scale : scalar array
        ``√(‖ρ‖² + ε²)``, where ``ρ = x_j − Σ c_i x̄_i``.
    image, data : array
        The outputs x̄_j and ȳ_j. The data is None if the network has none.
    """

    weights: Array
    scale: Array
    image: Array
    data: Array | None


class GramSchmidtNetwork:
    """Layer j returns ``x̄_j = σ_ε(x_j − Σ c_i x̄_i)``, and the same combination of the data.

    If the data are ``y = F x``, then ``ȳ = F x̄`` for every ε.

    Parameters
    ----------
    images : array of shape (n, ...)
    data : array of shape (n, ...), optional
    epsilon : float, default 0
        The smoothing of `activation`. At 0 the outputs are orthonormal, and a layer whose image
        depends on the earlier ones returns zeros.
    passes : int, optional
        How often each layer subtracts its projection. The default for ε = 0 is 2, where the
        second pass only removes rounding errors, and otherwise 1. One pass is classical
        Gram–Schmidt, which loses orthogonality on ill-conditioned images.

    Attributes
    ----------
    images, data : array
        The outputs, shaped like the inputs.
    weights : array of shape (n, n)
        Each layer's weights below the diagonal and its scale on it, so that the flat inputs are
        ``weights @ outputs``.

    Examples
    --------
    >>> network = GramSchmidtNetwork([[2, 0], [1, 3]])
    >>> network.images
    array([[1., 0.],
           [0., 1.]])
    >>> network.layers[1].weights
    array([1.])
    """

    def __init__(
        self,
        images: Array,
        data: Array | None = None,
        *,
        epsilon: float = 0.0,
        passes: int | None = None,
    ) -> None:
        xp, arrays = as_floats(images=images, **({} if data is None else {"data": data}))
        counts = {array.shape[0] if array.ndim > 1 else 0 for array in arrays}
        if len(counts) > 1 or 0 in counts:
            raise ValueError(
                "images, and any data, need the same number of samples along the first of two or "
                f"more axes. Got shape {' and '.join(str(tuple(each.shape)) for each in arrays)}."
            )
        self.epsilon = as_epsilon(epsilon)
        self.passes = (1 if epsilon else 2) if passes is None else as_count(passes, "passes")
        rows = [xp.reshape(array, (array.shape[0], -1)) for array in arrays]
        self.weights, outputs = self._run(xp, rows)
        self.images = xp.reshape(outputs[0], arrays[0].shape)
        self.data = None if data is None else xp.reshape(outputs[1], arrays[1].shape)

    @property
    def layers(self) -> list[Layer]:
        """One `Layer` for each image."""
        return [
            Layer(
                self.weights[j, :j],
                self.weights[j, j],
                self.images[j, ...],
                None if self.data is None else self.data[j, ...],
            )
            for j in range(self.weights.shape[0])
        ]

    def _run(self, xp: Any, streams: list[Array]) -> tuple[Array, list[Array]]:
        """Pass the images, and whatever follows them, through every layer."""
        images = streams[0]
        count, rounding = images.shape[0], xp.finfo(images.dtype).eps
        identity = xp.eye(count, dtype=images.dtype, device=device(images))
        sizes = squared_norm(xp, images)
        has_data = len(streams) > 1
        if has_data:
            # The data's rounding errors grow with the combination that each layer forms, so
            # that follows the images too.
            streams = [*streams, identity]

        outputs, weights = [stream[:0, :] for stream in streams], []
        for j in range(count):
            residuals, row = [stream[j, :] for stream in streams], 0
            for _ in range(self.passes):
                overlaps = xp.conj(outputs[0] @ xp.conj(residuals[0]))
                residuals = [r - overlaps @ out for r, out in zip(residuals, outputs, strict=True)]
                row = row + overlaps @ identity[:j, :]

            squared = squared_norm(xp, residuals[0]) + self.epsilon**2
            noise = (16 * rounding) ** 2 * sizes[j]
            if has_data:
                noise = rounding * squared_norm(xp, residuals[-1], sizes)
            gain = 0
            if squared > (0 if self.epsilon else noise):
                scale = xp.sqrt(squared)
                gain, row = 1 / scale, row + scale * identity[j, :]
            weights.append(row)
            # New arrays, since automatic differentiation forbids writing in place.
            outputs = [
                xp.concat([out, gain * r[None, :]])
                for r, out in zip(residuals, outputs, strict=True)
            ]
        return xp.stack(weights), outputs


class QRNetwork:
    """``matrix = q @ r``, from a `GramSchmidtNetwork` on the columns.

    Parameters
    ----------
    matrix : array of shape (m, n)
    epsilon, passes
        As for `GramSchmidtNetwork`.

    Attributes
    ----------
    q : array of shape (m, n)
        For ε = 0, orthonormal columns, with zeros in place of dependent ones.
    r : array of shape (n, n)
        The network's weights, which are upper triangular.
    """

    def __init__(self, matrix: Array, *, epsilon: float = 0.0, passes: int | None = None) -> None:
        _, (matrix,) = as_floats(matrix=matrix)
        if matrix.ndim != 2:
            raise ValueError(f"matrix must have two axes, not shape {tuple(matrix.shape)}.")
        self._network = GramSchmidtNetwork(matrix.T, epsilon=epsilon, passes=passes)
        self.q, self.r = self._network.images.T, self._network.weights.T

    @property
    def layers(self) -> list[Layer]:
        """One `Layer` for each column."""
        return self._network.layers
