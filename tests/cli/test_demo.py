import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rankmap
from rankmap._cli.demo_photographs import split
from rankmap._io.errors import _OPTIONAL

WITHOUT_EXTRAS = f"""
import sys
from importlib.machinery import PathFinder

class Required(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in {_OPTIONAL} else super().find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(PathFinder)] = Required
from rankmap._cli import main
sys.exit(main(["demo"]) or main(["demo", "tomography"]))
"""


def squared_errors(printed):
    found = re.search(r"(\S+) per pixel restored, (\S+) observed", printed)
    return float(found[1]), float(found[2])


def test_both_demos_need_only_the_required_libraries(shell):
    done = subprocess.run([sys.executable, "-Xutf8", "-c", WITHOUT_EXTRAS], capture_output=True)
    printed = done.stdout.decode()
    assert done.returncode == 0, done.stderr
    observed, wiener, restored = map(float, re.findall(r"([\d.]+) dB", printed))
    assert restored > wiener + 1 > observed + 2
    relative = float(re.search(r"Relative error +(\S+)", printed)[1])
    assert relative < 0.1
    page = Path("rankmap-demo/tomography.html").read_text("utf-8")
    assert float(re.search(r">([\d.]+)%</td>", page)[1]) == pytest.approx(100 * relative, abs=0.1)
    for name, kind in {"deblur": "local", "tomography": "operator"}.items():
        assert rankmap.load(f"rankmap-demo/{name}.safetensors").kind == kind
        assert "Test data" in Path(f"rankmap-demo/{name}.html").read_text("utf-8")
        with Image.open(f"rankmap-demo/{name}.png") as picture:
            assert np.std(picture.convert("L")) > 30


def test_the_demo_restores_chest_xrays(shell, xray_file):
    printed = shell(f"demo --data {xray_file} -o out")
    assert squared_errors(printed) == pytest.approx((1.40e-3, 3.96e-3), rel=0.01)
    assert {path.suffix for path in Path("out").iterdir()} == {".png", ".safetensors", ".html"}


def test_the_demo_takes_a_few_colour_images(shell, rng):
    images = rng.integers(0, 256, (30, 6, 6, 3), np.uint8)
    np.savez("colour.npz", train_images=images[1:], test_images=images[:1])
    assert "29 to train and 1 to test, 6×6×3" in shell("demo --data colour.npz")


def test_training_and_test_parts_share_no_pixel():
    train, test = split(np.arange(2 * 427 * 640).reshape(2, 427, 640))
    train, test = (np.concatenate(side, axis=None) for side in (train, test))
    assert train.size > test.size > 0
    assert not np.isin(test, train).any()
