import json
import os
import pickle
import zipfile

import numpy as np
import pytest
from pandas.testing import assert_series_equal

import svcmstats as svcm
from svcmstats.exceptions import StorageError, StorageWarning
from svcmstats.storage import archive
from tests.samples import FORMULA, sample


@pytest.fixture(scope="module")
def result():
    return svcm.from_formula(FORMULA, sample(60)).fit(bw=0.3)


@pytest.fixture
def path(result, tmp_path):
    result.save(tmp_path / "fit.svcm")
    return tmp_path / "fit.svcm"


def rewrite(path, **changes):
    archive.write(path, archive.read(path) | changes)


def test_a_file_is_json_and_plain_arrays(path):
    with zipfile.ZipFile(path) as file:
        manifest = json.loads(file.read("manifest.json"), parse_constant=pytest.fail)
        first = manifest["data"]["columns"][0]
        values = np.load(file.open(first["values"]["npy"]), allow_pickle=False)
    assert (manifest["format"], manifest["version"]) == ("svcmstats fit", 2)
    assert manifest["model"]["formula"] == FORMULA
    assert (values == sample(60)[first["name"]]).all()


def test_a_newer_format_is_refused(path):
    rewrite(path, version=3, svcmstats="9.0")
    with pytest.raises(StorageError, match="version 3, from svcmstats 9.0.*Upgrade"):
        svcm.load(path)


def test_other_files_are_refused(result, path):
    def zipped(name, text):
        with zipfile.ZipFile(path, "w") as file:
            file.writestr(name, text)
        return path.read_bytes()

    others = zipped("a.txt", "a"), zipped("manifest.json", "[1]")
    for content in (b"", b"y,x\n1,2\n", pickle.dumps(result), *others):
        path.write_bytes(content)
        with pytest.raises(StorageError, match="not a fit saved by svcmstats"):
            svcm.load(path)
    with pytest.raises(FileNotFoundError):
        svcm.load(path.with_name("absent"))


def test_a_cut_file_is_refused(path):
    whole = path.read_bytes()
    for length in (10, len(whole) // 2, len(whole) - 5):
        path.write_bytes(whole[:length])
        with pytest.raises(StorageError, match="damaged"):
            svcm.load(path)


def test_a_changed_byte_never_gives_other_numbers(result, path):
    whole, refused = path.read_bytes(), 0
    for position in range(0, len(whole), 13):
        changed = bytearray(whole)
        changed[position] ^= 0x14
        path.write_bytes(changed)
        try:
            assert_series_equal(svcm.load(path).resid, result.resid)
        except StorageError:
            refused += 1
    assert refused > 0.7 * len(whole) / 13  # the rest hit the zip's spare fields


@pytest.mark.parametrize("part", ["model", "errors", "smoothing", "check", "data"])
@pytest.mark.parametrize("value", [{}, None])
def test_an_incomplete_manifest_is_refused(part, value, path):
    rewrite(path, **{part: value})
    with pytest.raises(StorageError, match="damaged"):
        svcm.load(path)


def test_an_array_of_objects_is_not_unpickled(path):
    with zipfile.ZipFile(path, "w") as file:
        manifest = {"format": "svcmstats fit", "version": 1, "data": {"npy": "a.npy"}}
        file.writestr("manifest.json", json.dumps(manifest))
        with file.open("a.npy", "w") as member:
            np.save(member, np.array([{}]))
    with pytest.raises(StorageError, match="allow_pickle"):
        svcm.load(path)


def test_a_refit_that_differs_is_reported(path):
    rewrite(path, smoothing=archive.read(path)["smoothing"] | {"bandwidth": 0.31})
    with pytest.warns(StorageWarning, match="differ by up to"):
        svcm.load(path)


def test_a_failed_save_leaves_the_old_file(result, path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        result.save(path)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_bad_paths_are_named(result, tmp_path):
    with pytest.raises(FileNotFoundError, match="no directory .*absent"):
        result.save(tmp_path / "absent" / "fit.svcm")
    with pytest.raises(IsADirectoryError, match="is a directory"):
        result.save(tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
def test_replacing_keeps_permissions_and_links(result, path):
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    result.save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
