"""Save and load with real libraries on request, so that they are imported only once.

A request is one line in the pipe /tmp/request: save|load FORM:FORMAT VALUE. Each gets a process
of its own. The pipe /tmp/reply then gives "ok" or what went wrong.
"""

import os
import sys
import traceback
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import safetensors.numpy
import torch

from slurmfault.mitigations import atomic_save, stale_read

SIZE = 20_001


def write_h5(where, array):
    with h5py.File(where, "w") as file:
        file.create_dataset("a", data=array, chunks=(8000,))


def read_h5(where):
    with h5py.File(where, "r") as file:
        return file["a"][:]


def write_netcdf(path, array):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("x", array.size)
        file.createVariable("a", "f8", ["x"])[:] = array


def read_netcdf(file):
    with netCDF4.Dataset("data", memory=file.read()) as dataset:
        return dataset["a"][:].filled()


def write_mapped(path, array):
    mapped = np.lib.format.open_memmap(path, "w+", array.dtype, array.shape)
    mapped[:] = array


def write_torch(where, array, **options):
    torch.save({"a": torch.from_numpy(array)}, where, **options)


def read_torch(file):
    return torch.load(file)["a"].numpy()


FORMATS = {
    "np.save": (np.save, np.load),
    "np.savez": (lambda where, a: np.savez(where, a=a), lambda file: np.load(file)["a"]),
    "tofile": (lambda where, a: a.tofile(where), lambda file: np.frombuffer(file.read())),
    "memmap": (write_mapped, np.load),
    "torch": (write_torch, read_torch),
    "torch-legacy": (
        lambda where, a: write_torch(where, a, _use_new_zipfile_serialization=False),
        read_torch,
    ),
    "h5py": (write_h5, read_h5),
    "netcdf": (write_netcdf, read_netcdf),
    "safetensors": (
        lambda path, a: safetensors.numpy.save_file({"a": a}, path),
        lambda file: safetensors.numpy.load(file.read())["a"],
    ),
}


def save(form, name, array):
    write = FORMATS[name][0]
    function = {"file": "save", "path": "save_path"}[form]
    getattr(atomic_save, function)("out/data", lambda where: write(where, array), delay=0)


def load(form, name, array):
    loaded = stale_read.read("out/data", FORMATS[name][1], delay=0)
    assert np.array_equal(loaded, array), "wrong data"


def serve(verb, writer, value):
    try:
        {"save": save, "load": load}[verb](*writer.split(":"), np.arange(SIZE) + float(value))
    except Exception as error:
        traceback.print_exc()
        Path("/tmp/outcome").write_text(f"raised {error!r}")
    else:
        Path("/tmp/outcome").write_text("ok")
    sys.stderr.flush()
    os._exit(0)


while True:
    request = Path("/tmp/request").read_text().split()
    Path("/tmp/outcome").write_text("crashed")
    if os.fork() == 0:
        serve(*request)
    os.wait()
    Path("/tmp/reply").write_text(Path("/tmp/outcome").read_text())
