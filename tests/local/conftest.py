import numpy as np
import pytest

import rankmap


@pytest.fixture(scope="session")
def phantoms():
    return rankmap.tomography.random_phantoms(40, (48, 48), seed=0, disk=False)


@pytest.fixture(scope="session")
def denoiser(phantoms):
    """Three stages, of which the second is coarse."""
    return rankmap.LocalMap(noise=1.0, patch=5, experts=24, stages=3).fit(phantoms[:30]).map_


@pytest.fixture(scope="session")
def large():
    return rankmap.tomography.random_phantoms(1, (203, 170), seed=1, disk=False)[0].astype(
        np.float32
    )
