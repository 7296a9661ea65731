"""The container: a zip file of one JSON manifest and some NumPy arrays."""

from __future__ import annotations

import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from svcmstats.exceptions import StorageError

FORMAT = "svcmstats fit"
VERSION = 2
MANIFEST = "manifest.json"

PathLike = str | os.PathLike[str]
# What zipfile, json and NumPy raise for bytes that are not what they expect.
_UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    ValueError,
)


def write(path: PathLike, content: Mapping[str, Any]) -> None:
    """Write JSON values and arrays, so that the file is either whole or unchanged."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(array: np.ndarray) -> dict[str, str]:
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = array
        return {"npy": name}

    manifest = {"format": FORMAT, "version": VERSION, **content}
    text = json.dumps(manifest, default=set_aside, allow_nan=False, indent=1)
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no directory {target.parent} to save in.")
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a directory. Give the name of a file.")
    draft = target.with_name(f".svcmstats-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):  # a private file stays private
                shutil.copymode(target, draft)
            with zipfile.ZipFile(file, "w") as archive:
                # A bare ZipInfo has a fixed date, so equal fits give equal bytes.
                archive.writestr(zipfile.ZipInfo(MANIFEST), text, zipfile.ZIP_DEFLATED)
                for name, array in arrays.items():
                    entry = zipfile.ZipInfo(name)
                    if array.dtype.kind != "f":  # floats would hardly shrink
                        entry.compress_type = zipfile.ZIP_DEFLATED
                    with archive.open(entry, "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: PathLike) -> dict[str, Any]:
    """Return what `write` was given, once the format and checksums are right."""
    foreign = StorageError(
        f"{path} is not a fit saved by svcmstats. load reads only what "
        "results.save writes."
    )
    with Path(path).expanduser().open("rb") as file:
        if file.read(2) != b"PK":
            raise foreign
        try:
            with zipfile.ZipFile(file) as archive:
                if MANIFEST not in archive.namelist():
                    raise foreign
                text = archive.read(MANIFEST)
                header = json.loads(text)
                if not isinstance(header, dict) or header.get("format") != FORMAT:
                    raise foreign
                _check_version(path, header)
                return json.loads(text, object_hook=lambda node: _fetch(archive, node))
        except StorageError:
            raise
        except _UNREADABLE as error:
            raise damaged(path, error) from error


def damaged(path: PathLike, error: Exception) -> StorageError:
    """Describe a file that has been cut short or altered."""
    return StorageError(
        f"{path} is damaged ({type(error).__name__}: {error}). Copy it again, or "
        "save the fit again."
    )


def _check_version(path: PathLike, header: Mapping[str, Any]) -> None:
    version = header["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"{version!r} is no format version")
    if version > VERSION:
        raise StorageError(
            f"{path} has format version {version}, from svcmstats "
            f"{header.get('svcmstats')}, and this release reads up to version "
            f"{VERSION}. Upgrade svcmstats."
        )


def _fetch(archive: zipfile.ZipFile, node: dict[str, Any]) -> Any:
    if node.keys() != {"npy"}:
        return node
    with archive.open(str(node["npy"])) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        # The checksum is compared only at the member's end.
        if member.read(1):
            raise ValueError(f"{node['npy']} is longer than its header says")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
