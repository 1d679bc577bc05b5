"""Model and statistics files: round trips, damage, and failed writes."""

import hashlib
import json
import os
import pickle
import stat
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import Problem, assert_close, every_kind, normal, real_and_complex, tall_and_wide
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy import sparse

import rankmap
from rankmap import Moments
from rankmap.operators import Downsample, GaussianBlur, Radon


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def reloaded(model, path):
    model.save(path)
    return rankmap.load(path)


def metadata_of(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()


def checksum(metadata, tensors):
    """Follow docs/model-format.md."""
    message = f"{metadata['format_version']}\n{metadata['header']}\n".encode()
    for name, tensor in sorted(tensors.items()):
        shape = ",".join(str(length) for length in tensor.shape)
        message += f"{name} {tensor.dtype} {shape}\n".encode() + tensor.tobytes()
    return hashlib.sha256(message).hexdigest()


def rewrite(path, change, *, sign):
    """Apply ``change(header, tensors)`` to a file, as another program might."""
    metadata, tensors = metadata_of(path), load_file(path)
    header = json.loads(metadata["header"])
    change(header, tensors)
    metadata["header"] = json.dumps(header)
    if sign:
        metadata["sha256"] = checksum(metadata, tensors)
    save_file(tensors, path, metadata)


@every_kind
@tall_and_wide
@real_and_complex
def test_a_loaded_map_does_all_that_the_fitted_one_does(kind, size, complex_, path):
    problem = Problem.make(kind, size, complex_=complex_)
    fitted = problem.converted(np.asfortranarray).fit(rank=4).map_
    loaded = reloaded(reloaded(fitted, path), path)
    assert type(loaded) is type(fitted)
    assert loaded.summary() == fitted.summary()
    np.testing.assert_equal(loaded.search, fitted.search)
    lower = fitted.with_rank(2)
    for new, old in [
        (loaded, fitted),
        (loaded.with_rank(2), lower),
        (reloaded(lower, path), lower),
    ]:
        for name in ("coef", "intercept", "singular_values", "risk_curve", "std"):
            assert_close(getattr(new, name), getattr(old, name), 1e-13)
        for name in ("predict", "transform", "novelty"):
            assert_close(getattr(new, name)(problem.queries), getattr(old, name)(problem.queries))
        assert_close(new.evaluate(*problem.data).errors, old.evaluate(*problem.data).errors)
        if kind == "operator":
            assert_close(new.solve(problem.answers), old.solve(problem.answers))


@every_kind
def test_files_can_be_read_as_documented(kind, path):
    problem = Problem.make(kind, (30, 12, 12), complex_=kind == "inverse")
    model = problem.converted(lambda values: values.reshape(30, 3, 4)).fit(rank=3)
    model.save(path)
    metadata, tensors = metadata_of(path), load_file(path)
    assert (metadata["format"], metadata["format_version"]) == ("rankmap", "1")
    assert metadata["sha256"] == checksum(metadata, tensors)
    header = json.loads(metadata["header"])
    assert (header["content"], header["kind"], header["count"]) == ("model", kind, 30)
    assert header["input_shape"] == header["output_shape"] == [3, 4]
    tensors |= {name: tensors[name] @ [1, 1j] for name in header["complex"]}
    codes = (problem.queries - tensors["input_mean"]) @ tensors["encoder"]
    outputs = codes @ tensors["decoder"] + tensors["output_mean"]
    assert_close(outputs.reshape(7, 3, 4), model.predict(problem.queries))


def test_the_docs_name_every_tensor_and_field(path, rng):
    page = (Path(__file__).parents[2] / "docs" / "model-format.md").read_text(encoding="utf-8")
    saved = [
        Problem.make("operator").fit(rank="auto", image_weights=2, data_weights=3),
        Problem.make("denoiser").fit(noise=Moments(np.ones(8), np.eye(8))),
        *(Moments.from_samples(normal(rng, count, 8)) for count in (3, 30)),
        *(Moments.from_samples(normal(rng, count, 8), normal(rng, count)) for count in (3, 30)),
    ]
    names = set()
    for each in saved:
        each.save(path)
        names |= {*load_file(path), *json.loads(metadata_of(path)["header"])}
    names = {name.removeprefix("forward.").removeprefix("backward.") for name in names}
    assert {name for name in names if f"`{name}`" not in page} == set()


def test_the_header_of_a_fit_from_exact_moments_is_strict_json(path):
    model = rankmap.Denoiser(noise=1).fit(Moments(np.zeros(3), np.eye(3)))
    assert reloaded(model, path).summary() == model.map_.summary()
    json.loads(metadata_of(path)["header"], parse_constant=pytest.fail)


@pytest.mark.parametrize(
    "operator",
    [
        GaussianBlur((4, 4), sigma=0.8),
        Downsample((4, 4), 2) @ GaussianBlur((4, 4)),
        Radon((4, 4), angles=3, detectors=5),
        np.asfortranarray(np.tri(5, 16)),
        sparse.coo_array(1j * np.tri(5, 16)),
    ],
    ids=["blur", "composed", "Radon", "dense", "sparse"],
)
@pytest.mark.parametrize("form", ["level", "levels", "moments"])
def test_the_file_records_the_operator_and_the_noise(operator, form, path, rng):
    images, draws = normal(rng, 30, 4, 4), normal(rng, 9, operator.shape[0]) + 1
    noise = {"level": 0.1, "levels": draws.std(axis=0), "moments": Moments.from_samples(draws)}
    model = rankmap.InverseMap(operator=operator, noise=noise[form]).fit(images)
    loaded = reloaded(model, path)
    assert_close(loaded.evaluate(images).errors, model.evaluate(images).errors)
    assert_close(loaded.simulate(images, seed=0)[0], model.map_.simulate(images, seed=0)[0])


def test_an_operator_that_is_code_is_left_out_of_the_file(path):
    problem = Problem.make("inverse")
    model = problem.fit(operator=lambda sample: problem.operator @ sample)
    loaded = reloaded(model, path)
    assert loaded.operator is None
    held_out = problem.queries, problem.answers
    assert loaded.evaluate(*held_out).error == pytest.approx(model.evaluate(*held_out).error)
    with pytest.raises(ValueError, match="needs the targets"):
        loaded.evaluate(problem.X)


@pytest.mark.parametrize("alpha", [0, "auto"])
def test_a_learned_operator_keeps_its_weights_and_its_span(alpha, path, rng):
    problem = Problem.make("operator", "wide")
    model = problem.fit(alpha=alpha, image_weights=rng.random(20), data_weights=rng.random(14))
    loaded, held_out = reloaded(model, path), (problem.queries, problem.answers)
    assert_close(loaded.image_vectors, model.image_vectors_)
    assert_close(loaded.solve(problem.answers, noise=0), model.solve(problem.answers, noise=0))
    assert_close(loaded.outside_span(problem.answers), model.outside_span(problem.answers))
    assert_close(loaded.residuals(*held_out).bounds, model.residuals(*held_out).bounds)


def test_names_and_single_targets_survive(path):
    problem = Problem.make("regression", (20, 3, 1))
    table = pd.DataFrame(problem.X, columns=["µ", 'say "hi"', "a\nb"])
    model = replace(problem, X=table, y=problem.y[:, 0]).fit()
    assert_close(reloaded(model, path).predict(table.iloc[:, ::-1]), model.predict(table))


@every_kind
def test_a_map_of_rank_zero_survives(kind, path):
    problem = Problem.make(kind).converted(np.zeros_like)
    assert_close(reloaded(problem.fit(), path).predict(problem.queries), 0 * problem.answers)


@pytest.fixture(params=["model", "moments"])
def saved(request, path):
    """An object, already written to ``path``, and the function that loads it."""
    problem = Problem.make("regression", (10, 3, 2))
    if request.param == "model":
        original, load = problem.fit(), rankmap.load
    else:
        original, load = Moments.from_samples(*problem.data), Moments.load
    original.save(path)
    return original, load


def test_a_file_cut_anywhere_is_refused(saved, path):
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 97), 7, 8, len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"model\.safetensors is truncated"):
            saved[1](path)


def test_a_changed_bit_anywhere_is_noticed(saved, path):
    whole = path.read_bytes()
    for position in range(0, len(whole), 7):
        changed = bytearray(whole)
        changed[position] ^= 1 << position % 8
        path.write_bytes(changed)
        with pytest.raises(ValueError, match=r"model\.safetensors"):
            saved[1](path)


@pytest.mark.parametrize(
    "change",
    [
        lambda header, _: header.update(count=11),
        lambda _, tensors: tensors.update(extra=np.ones(1)),
        lambda _, tensors: tensors.popitem(),
        lambda _, tensors: tensors.update({name: v.reshape(-1) for name, v in tensors.items()}),
    ],
    ids=["header", "added", "removed", "reshaped"],
)
def test_an_altered_file_is_refused(saved, change, path):
    rewrite(path, change, sign=False)
    with pytest.raises(ValueError, match="altered"):
        saved[1](path)


def test_unknown_fields_and_tensors_are_ignored(saved, path):
    rewrite(path, lambda h, t: (h.update(note="mine"), t.update(extra=np.ones(1))), sign=True)
    assert repr(saved[1](path)) == repr(getattr(saved[0], "map_", saved[0]))


@pytest.mark.parametrize(
    "change",
    [
        lambda header, _: header.pop("count"),
        lambda header, _: header.pop("complex"),
        lambda _, tensors: [tensors.pop(name) for name in list(tensors) if "mean" in name],
        lambda _, tensors: tensors.update({n: np.ones(1) for n in tensors if "mean" in n}),
        lambda _, tensors: tensors.update({n: v * np.nan for n, v in tensors.items()}),
    ],
    ids=["no count", "no list of complex tensors", "no means", "short means", "NaN"],
)
def test_a_malformed_file_from_another_program_is_refused_by_name(saved, change, path):
    rewrite(path, change, sign=True)
    with pytest.raises(ValueError, match=r"model\.safetensors"):
        saved[1](path)


def test_a_newer_format_asks_for_an_upgrade(saved, path):
    save_file(load_file(path), path, metadata_of(path) | {"format_version": "99"})
    with pytest.raises(ValueError, match=r"version 99.* Upgrade"):
        saved[1](path)


def test_an_absurd_header_is_refused_without_allocating(saved, path):
    tensor = {"dtype": "F64", "shape": [10**6, 10**6], "data_offsets": [0, 8 * 10**12]}
    header = json.dumps({"__metadata__": metadata_of(path), "encoder": tensor}).encode()
    for content in (struct.pack("<Q", len(header)) + header, struct.pack("<Q", 2**60) + header):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or damaged"):
            saved[1](path)


class Trap:
    """Creates a file if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_other_files_are_refused_and_never_unpickled(saved, path, tmp_path):
    path.write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    with pytest.raises(ValueError, match="not a rankmap file"):
        saved[1](path)
    assert not (tmp_path / "sprung").exists()
    save_file({"weight": np.ones(3)}, path)
    with pytest.raises(ValueError, match="rankmap did not write it"):
        saved[1](path)
    with pytest.raises(FileNotFoundError, match="missing"):
        saved[1](tmp_path / "missing")


def test_each_loader_points_to_the_other(saved, path):
    is_model = saved[1] is rankmap.load
    with pytest.raises(ValueError, match=r"rankmap\.load" if is_model else r"Moments\.load"):
        (Moments.load if is_model else rankmap.load)(path)


def test_a_write_that_runs_out_of_room_spares_the_earlier_file(saved, path):
    resource = pytest.importorskip("resource")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=r"model\.safetensors"):  # noqa: PT012
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
        try:
            saved[0].save(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_bad_destination_leaves_nothing_behind(saved, path, tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        saved[0].save(tmp_path / "missing" / "model.safetensors")
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError, match="folder") as caught:
        saved[0].save(tmp_path / "folder")
    assert ".rankmap-" not in str(caught.value)
    assert set(tmp_path.rglob("*")) == {path, tmp_path / "folder"}


posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX file modes")


@posix_only
@pytest.mark.parametrize("umask", [0o022, 0o077], ids=oct)
def test_a_new_file_follows_the_umask(saved, umask, tmp_path):
    before = os.umask(umask)
    try:
        saved[0].save(str(tmp_path / "new"))
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "new").stat().st_mode) == 0o666 & ~umask


@posix_only
def test_a_private_file_stays_private_when_it_is_replaced(saved, path):
    path.chmod(0o600)
    saved[0].save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("outputs", [120, 10])
@pytest.mark.parametrize("alpha", [0, "auto"])
def test_an_operators_file_is_the_same_for_any_mixture_of_its_pairs(alpha, outputs, rng, tmp_path):
    # What does not change when the pairs are rotated into each other cannot give them away.
    X, operator = normal(rng, 20, 100), normal(rng, 100, outputs)
    files = []
    for images in (X, np.linalg.qr(normal(rng, 20, 20))[0] @ X):
        rankmap.OperatorSVD(alpha=alpha).fit(images, images @ operator).save(tmp_path / "model")
        files.append(load_file(tmp_path / "model"))
    for name in (name for name, array in files[0].items() if array.ndim == 2):
        assert_close(abs(files[0][name]), abs(files[1][name]), 1e-7)
