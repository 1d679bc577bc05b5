import gzip
import os
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def present(path):
    """Skip where a data set is missing, except in CI, where that is a failure."""
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the data set {path}")
    return path


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def torch():
    return (import_module if os.environ.get("CI") else pytest.importorskip)("torch")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def xray_file():
    return present(SHARED_DATA / "chest-xrays.npz")


@pytest.fixture(scope="session")
def xrays(xray_file):
    """Training and test images, scaled to [0, 1]."""
    with np.load(xray_file) as data:
        return data["train_images"] / 255, data["test_images"] / 255


@pytest.fixture(scope="session")
def tablet_file():
    return present(SHARED_DATA / "tablet-spectra.mat")


@pytest.fixture(scope="session")
def fashion():
    """The 10,000 test images of Fashion-MNIST, as uint8."""
    packed = present(FASHION_MNIST / "t10k-images-idx3-ubyte.gz").read_bytes()
    return np.frombuffer(gzip.decompress(packed), np.uint8, offset=16).reshape(-1, 28, 28)
