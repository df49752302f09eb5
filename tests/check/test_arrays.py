"""Results in .npy, .npz, HDF5 and NetCDF are compared by their content."""

import pytest

from slurmfault._site.description import LOGIN
from slurmfault._trials import results
from slurmfault._trials.comparison import Tolerance
from slurmfault._trials.expectation import Expectation
from slurmfault._trials.run import Run

LIBRARIES = pytest.mark.slurmfault_site(pip=["h5py", "netCDF4"])
# Each writes the same content in other bytes when `variant` differs.
WRITE = """
import sys, zipfile, numpy
name, variant, scale, count = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])
energy = numpy.append(numpy.linspace(1, 2, 300_000) * scale, numpy.nan)
arrays = dict([("energy", energy), ("steps", numpy.arange(count, count + 9))][:: 1 - 2 * variant])
if name.endswith(".npy"):
    numpy.save(name, numpy.append(energy, count).astype("f8"))
elif name.endswith(".npz"):
    (numpy.savez_compressed if variant else numpy.savez)(name, **arrays)
elif name.endswith(".h5"):
    import h5py
    with h5py.File(name, "w") as file:
        file.attrs["title"] = "melt"
        for key, values in arrays.items():
            file.create_dataset(f"run/{key}", data=values, compression="gzip" if variant else None)
else:
    import netCDF4
    with netCDF4.Dataset(name, "w", format="NETCDF3_CLASSIC" if "3" in name else "NETCDF4") as file:
        for key, values in arrays.items():
            file.createDimension(key, len(values))
            file.createVariable(key, "f8" if key == "energy" else "i4", key)[:] = values
"""


def read(cluster, name):
    return Run(results=results.collect(cluster._instance.session.hosts[LOGIN], [name])[0])


@LIBRARIES
@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5", "a3.nc", "a4.nc"])
def test_only_the_content_counts_and_rounding_is_up_to_the_tolerance(fault_cluster, name):
    fault_cluster.write_text("write.py", WRITE)

    def written(variant=0, scale=1, count=0):
        done = fault_cluster.run(f"rm -f {name}; python write.py {name} {variant} {scale} {count}")
        assert done.returncode == 0, done.stderr
        return read(fault_cluster, name)

    clean, rounded = written(), written(scale=1 + 1e-9)
    exact, lenient = (Expectation(clean, written(1), Tolerance(share)) for share in (0, 1e-6))

    assert exact.is_whole
    assert ("its array" if name == "a.npy" else "energy") in exact.differences(rounded)[0].text
    assert "--tolerance=1e-" in exact.suggestion(rounded)
    assert not lenient.differences(rounded)
    assert lenient.differences(written(count=1))
    fault_cluster.run(f"truncate -s 45 {name}")
    assert lenient.differences(read(fault_cluster, name))


def test_without_its_library_other_bytes_are_no_proof_of_another_content(fault_cluster):
    def written(text):
        fault_cluster.run(rf"printf '\x89HDF\r\n\x1a\n\0{text}' > a.h5")
        return read(fault_cluster, "a.h5")

    expected = Expectation(written("at noon"), written("at noon"))

    assert not expected.doubt_about(written("at noon"))
    assert not expected.differences(written("at dusk"))
    assert "With --pip h5py" in expected.doubt_about(written("at dusk"))
