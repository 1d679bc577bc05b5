import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import rankmap


@pytest.fixture
def files(shell, pairs):
    x, y = pairs
    shell("fit regression x.npy y.npy -o m")
    shell("stats x.npy -o singles")
    shell("stats x.npy y.npy -o paired")
    np.save("list.npy", x[:, 0])
    np.savez("last.npz", x=x.T, y=y.T)
    np.save("nan.npy", np.where(np.arange(540).reshape(90, 6) == 6 * 80 + 2, np.nan, x))
    Path("cut.safetensors").write_bytes(Path("m").read_bytes()[:-9])
    Path("out.npy").write_bytes(b"earlier")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fitt", 'Did you mean "fit"'),
        ("fit denoiser x.npy -o new", "--noise"),
        ("fit autoencoder [red]gone[/red].npy -o new", "[red]gone[/red].npy"),
        ("fit autoencoder last.npz -o new", "x (6×90), y (4×90)"),
        ("fit autoencoder list.npy -o new", "two axes"),
        ("fit autoencoder nan.npy -o m", "nan.npy holds NaN at sample 80, entry 2"),
        ("fit autoencoder x.npy --rank 2.0 -o new", "integer from 1 to 6"),
        ("fit autoencoder x.npy --rank 7 -o new", "integer from 1 to 6"),
        ("fit autoencoder x.npy --sample-weight y.npy -o new", "one for each of the 90"),
        ("fit autoencoder x.npy -o x.npy", "also an input"),
        ("fit autoencoder x.npy -o y.npy", "Name a .safetensors file"),
        ("fit autoencoder x.npy -o nowhere/new", "nowhere does not exist"),
        ("fit autoencoder singles -o singles", "also an input"),
        ("fit autoencoder singles --sample-weight list.npy -o new", "rankmap stats"),
        ("fit autoencoder paired -o new", "statistics of pairs"),
        ("fit autoencoder m -o new", "holds a model"),
        ("fit autoencoder x.npy --device cpu --scheduler here -o new", "only one"),
        ("fit denoiser x.npy --noise -1 -o new", "not negative"),
        ("fit denoiser x.npy --noise 0,5 -o new", "neither a number"),
        ("fit denoiser x.npy --noise singles -o singles", "also an input"),
        ("fit forward x.npy --operator blurr:sigma=1 -o new", "Choose from blur"),
        ("fit forward x.npy --operator blurr -o new", "blur:sigma=1"),
        ("fit forward x.npy --operator blur:sigma=wide -o new", "sigma"),
        ("fit forward x.npy --operator y.npy -o new", "operator takes 4 values"),
        ("fit regression x.npy -o new", "Name the targets"),
        ("fit regression last.npz:x last.npz:y -o new", "add --samples-last"),
        ("fit regression x.npy y.npy --groups list.npy -o new", "Add --cv 5"),
        ("fit regression x.npy y.npy --cv 2 --groups site -o new", "label column"),
        ("apply m nan.npy -o out.npy", "nan.npy holds NaN at sample 80, entry 2"),
        ("apply m y.npy -o out.npy", "samples of shape 4, but the model needs samples of shape 6"),
        ("apply m last.npz:x -o out.npy", "add --samples-last"),
        ("apply m x.npy --samples-last -o out.npy", "Leave out --samples-last"),
        ("apply m x.npy -o x.npy", "also an input"),
        ("apply m x.npy -o out.npy --std ./out.npy", "two results"),
        ("apply m x.npy -o out.npy --std bars.doc", "end its name with"),
        ("apply m x.npy -o out.npy --std bars", "not grey or RGB images"),
        ("apply m x.npy -o out.npy --novelty scores.tif", "not grey or RGB images"),
        ("apply m a.png b.png -o out", "Quote a glob"),
        ("merge singles lost -o new", "there is no file lost"),
        ("apply m x.npy -o out.png", "not grey or RGB images"),
        ("apply m x.npy --rank 5 -o out.npy", "from 1 to 4"),
        ("apply x.npy m -o out.npy", "order of the arguments"),
        ("apply singles x.npy -o out.npy", "holds statistics"),
        ("apply cut.safetensors x.npy -o out.npy", "truncated or damaged"),
        ("solve m y.npy -o out.npy", "rankmap apply"),
        ("report m x.npy", "Name the targets"),
        ("report m x.npy y.npy -o page.pdf", "Name an .html file"),
        ("report m x.npy y.npy --compare x.npy", "x.npy has 90 samples of shape 6"),
        ("report m nan.npy y.npy", "nan.npy holds NaN at sample 80, entry 2"),
        ("demo --data last.npz", "train_images"),
        ("demo --data last.npz:x", "Name only the file"),
        ("demo -o x.npy", "Name a folder"),
        ("info gone", "no file gone"),
        ("stats singles -o new", "rankmap merge"),
        ("merge singles paired -o new", "paired does not go with singles"),
        ("merge singles ./singles -o new", "count twice"),
        ("merge singles paired -o paired", "also an input"),
    ],
)
def test_one_clear_line_and_no_file_touched(shell, files, monkeypatch, command, message):
    monkeypatch.setattr("rankmap._cli.apply._BLOCK_VALUES", 60)
    assert message in shell.error(command)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_the_earlier_output(shell, files, monkeypatch, number):
    predict = rankmap.LowRankMap.predict

    def interrupt_half_way(model, block):
        if block.first == 40:
            signal.raise_signal(number)
        return predict(model, block)

    monkeypatch.setattr("rankmap._cli.apply._BLOCK_VALUES", 60)
    monkeypatch.setattr(rankmap.LowRankMap, "predict", interrupt_half_way)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    try:
        assert "interrupted" in shell.error("apply m x.npy -o out.npy")
    finally:
        signal.signal(signal.SIGINT, earlier)


def test_a_missing_library_is_named(shell, pairs, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "pip install torch" in shell.error("fit autoencoder x.npy --device cuda -o m")


def test_the_librarys_warnings_are_plain(shell, pairs):
    np.save("few.npy", pairs[0][:3])
    warning = shell.warning("fit autoencoder few.npy --rank 5 -o m")
    assert "only rank 2" in warning
    assert ".py" not in warning


def test_a_fault_gives_a_traceback_only_on_request(shell, files, monkeypatch):
    monkeypatch.setattr(rankmap.LowRankMap, "summary", lambda _: 1 / 0)
    status, _, err = shell.run("info m")
    assert (status, err.count("\n")) == (1, 1)
    assert "RANKMAP_TRACEBACK" in err
    monkeypatch.setenv("RANKMAP_TRACEBACK", "1")
    with pytest.raises(ZeroDivisionError):
        shell.run("info m")
