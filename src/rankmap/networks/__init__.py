"""Gram–Schmidt, QR and PCA as deep networks, after Aspri, Frischauf and Scherzer.

Nothing is trained: building a network runs it, and its weights follow from its input. The same
code takes NumPy arrays and, differentiably, torch tensors. The networks are for study, and as
parts of larger models. `rankmap.OperatorSVD` gets the same result far faster.
"""

from rankmap.networks._gram_schmidt import GramSchmidtNetwork, Layer, QRNetwork, activation
from rankmap.networks._pca import PCANetwork
from rankmap.networks._spectral import SpectralNetwork

__all__ = [
    "GramSchmidtNetwork",
    "Layer",
    "PCANetwork",
    "QRNetwork",
    "SpectralNetwork",
    "activation",
]
