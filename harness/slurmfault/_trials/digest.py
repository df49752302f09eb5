"""Run as a program in the cluster, this prints what is needed to compare the files of some globs.

It runs on Python 3.9. An array's file is read by its content, through its format's own library.
"""

from __future__ import annotations

import array
import ast
import glob
import hashlib
import importlib
import json
import os
import shutil
import struct
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

#: Where the floats of all arrays go, as doubles.
NUMBERS = "/tmp/slurmfault-numbers"
_MOST_NUMBERS = 4 << 20
_LONGEST_TEXT, _MOST_TEXT = 4 << 20, 12 << 20
_START, _PIECE = 2000, 1 << 20
_HDF5, _NETCDF, _NPY, _ZIP = b"\x89HDF", b"CDF", b"\x93NUMPY", b"PK\x03\x04"


class Content:
    """A file's names, shapes and other exact parts as lines of text, and its floats apart."""

    def __init__(self, room: int) -> None:
        self.lines: list[str] = []
        self.numbers: array.array[float] | None = array.array("d")
        self.parts: dict[str, Any] = {}
        """The hash of each."""
        self._room = room

    def add_line(self, part: str, text: str) -> None:
        self.lines.append(f"{part} {text}")
        self._hash(part, text.encode(errors="replace"))

    def add_exact(self, part: str, data: bytes) -> None:
        self.add_line(part, f"x{hashlib.sha256(data).hexdigest()}x")

    def add_floats(self, part: str, code: str, data: bytes) -> None:
        self._hash(part, data)
        if self.numbers is not None:
            self.numbers.extend(iter(array.array(code, data)))
            if len(self.numbers) > self._room:
                self.numbers = None

    def add_array(self, part: str, values: Any) -> None:
        """One of numpy's, or a value that numpy can make one of."""
        numpy = importlib.import_module("numpy")
        values = numpy.asarray(values)
        for field in values.dtype.names or ():
            self.add_array(part, values[field])
        if values.dtype.kind in "fc":
            wide = values.astype("f8" if values.dtype.kind == "f" else "c16")
            self.add_floats(part, "d", wide.tobytes())
        elif values.dtype.kind in "iub":
            self.add_exact(part, values.tobytes())
        elif not values.dtype.names:
            for value in values.flat:
                if isinstance(value, numpy.ndarray):
                    self.add_array(part, value)
                else:
                    self.add_line(part, repr(value))

    def add_variable(self, part: str, variable: Any) -> None:
        """In slices, since it may be larger than the memory."""
        self.add_line(part, f"{variable.dtype} {variable.shape}")
        if not variable.shape:
            self.add_array(part, variable[()])
        elif variable.size:
            rows = max(1, _PIECE * variable.shape[0] // int(variable.size))
            for first in range(0, variable.shape[0], rows):
                self.add_array(part, variable[first : first + rows])

    def _hash(self, part: str, data: bytes) -> None:
        self.parts.setdefault(part, hashlib.sha256()).update(data)


def _read_array(name: str, file: IO[bytes], content: Content) -> None:
    form = "<H" if file.read(8)[6] == 1 else "<I"
    (size,) = struct.unpack(form, file.read(struct.calcsize(form)))
    header = ast.literal_eval(file.read(size).decode())
    content.add_line(name, str(sorted(header.items())))
    code = {"<f4": "f", "<c8": "f", "<f8": "d", "<c16": "d"}.get(str(header["descr"]))
    for data in iter(lambda: file.read(_PIECE), b""):
        if code:
            content.add_floats(name, code, data)
        else:
            content.add_exact(name, data)


def _read_npy(path: str, content: Content) -> None:
    with open(path, "rb") as file:
        _read_array("its array", file, content)


def _read_npz(path: str, content: Content) -> None:
    with zipfile.ZipFile(path) as archive:
        for name in sorted(archive.namelist()):
            with archive.open(name) as file:
                _read_array(name.removesuffix(".npy"), file, content)


def _read_with_h5py(path: str, content: Content) -> None:
    h5py = importlib.import_module("h5py")
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        for item in (file[name] for name in ["/", *sorted(names)]):
            content.add_line(item.name, type(item).__name__)
            for key in sorted(item.attrs):
                content.add_array(f"{item.name}:{key}", item.attrs[key])
            if isinstance(item, h5py.Dataset):
                content.add_variable(item.name, item)


def _read_with_netcdf4(path: str, content: Content) -> None:
    def read(group: Any) -> None:
        top = group.path.rstrip("/")
        variables = {f"{top}/{name}": each for name, each in sorted(group.variables.items())}
        for name, item in {group.path: group, **variables}.items():
            for key in sorted(item.ncattrs()):
                content.add_array(f"{name}:{key}", item.getncattr(key))
        for name, variable in variables.items():
            variable.set_auto_mask(False)
            content.add_variable(name, variable)
        for _, below in sorted(group.groups.items()):
            read(below)

    with importlib.import_module("netCDF4").Dataset(path) as file:
        read(file)


def _dumped_by(*command: str) -> Callable[[str, Content], None]:
    def read(path: str, content: Content) -> None:
        if not shutil.which(command[0]):
            raise ImportError(command[0])
        printed = subprocess.check_output([*command, path], stderr=subprocess.DEVNULL)
        for line in printed.decode(errors="replace").splitlines()[1:]:  # that has the file's name
            content.add_line("its content", line)

    return read


def _readers(path: str, start: bytes) -> tuple[str, list[Callable[[str, Content], None]]]:
    """The package that would bring one, and those to try in turn."""
    of_netcdf = [_read_with_netcdf4, _dumped_by("ncdump", "-p", "9,17")]
    of_hdf5 = [_read_with_h5py, _dumped_by("h5dump", "-m", "%.17g", "-y", "-w", "1")]
    if start.startswith(_HDF5):
        is_netcdf = path.endswith((".nc", ".nc4"))
        return ("netCDF4", of_netcdf + of_hdf5) if is_netcdf else ("h5py", of_hdf5)
    if start.startswith(_NETCDF) and start[3:4] in b"\x01\x02\x05":
        return "netCDF4", of_netcdf
    if start.startswith(_ZIP) and path.endswith(".npz"):
        return "", [_read_npz]
    return "", [_read_npy] if start.startswith(_NPY) else []


class Digests:
    def __init__(self, numbers: IO[bytes]) -> None:
        self._numbers = numbers
        self._text_room, self._number_room = _MOST_TEXT, _MOST_NUMBERS

    def of(self, path: str) -> dict[str, Any]:
        """The fields of a `File`, with a count in place of its `numbers`."""
        with open(path, "rb") as file:
            package, readers = _readers(path, file.read(8))
        for read in readers:
            try:
                read(path, content := Content(self._number_room))
            except ImportError:
                continue
            except Exception:  # each library has errors of its own for a damaged file
                return {**self._of_bytes(path), "is_unreadable": True}
            return self._of_content(path, content)
        return {**self._of_bytes(path), "lacks": package}

    def _of_bytes(self, path: str) -> dict[str, Any]:
        whole, unordered, lines = hashlib.sha256(), 0, 0
        with open(path, "rb") as file:
            for line in iter(lambda: file.readline(_PIECE), b""):
                whole.update(line)
                lines += 1
                unordered += int.from_bytes(hashlib.md5(line).digest(), "big")
            size = file.tell()
            file.seek(0)
            data = file.read(size if size <= _LONGEST_TEXT else _START)
        try:
            text = self._within_room(data.decode()) if len(data) == size and 0 not in data else None
        except ValueError:
            text = None
        found = {"digest": whole.hexdigest(), "unordered": hex(unordered), "size": size}
        return {
            **found,
            "start": data[:_START].decode(errors="replace"),
            "text": text,
            "lines": lines,
        }

    def _of_content(self, path: str, content: Content) -> dict[str, Any]:
        parts = {name: hashed.hexdigest()[:32] for name, hashed in content.parts.items()}
        digest = hashlib.sha256(json.dumps(parts).encode()).hexdigest()
        text, numbers = self._within_room("\n".join(content.lines)), content.numbers
        found = {"digest": digest, "unordered": digest, "size": os.path.getsize(path)}
        found |= {"start": "\0", "parts": dict(list(parts.items())[:_START])}
        if text is None or numbers is None:
            return found
        self._number_room -= len(numbers)
        self._numbers.write(numbers.tobytes())
        return {**found, "text": text, "numbers": len(numbers)}

    def _within_room(self, text: str) -> str | None:
        if (cost := len(json.dumps(text))) > self._text_room:
            return None
        self._text_room -= cost
        return text


def _files(pattern: str) -> Iterator[str]:
    """A folder stands for its files, and as in a shell, dot files are passed over."""
    for each in (pattern, f"{pattern}/**"):
        yield from map(os.path.realpath, filter(os.path.isfile, glob.glob(each, recursive=True)))


def main() -> None:
    matched = [sorted(_files(pattern)) for pattern in sys.argv[1:]]
    with open(NUMBERS, "wb") as numbers:
        digests = Digests(numbers)
        found = {path: digests.of(path) for path in sorted(set().union(*matched))}
    print(f"\n{json.dumps([found, [not paths for paths in matched]])}")


if __name__ == "__main__":
    main()
