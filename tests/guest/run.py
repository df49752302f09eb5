"""Run pytest in a QEMU guest that has cgroup v2 and AppArmor. See docs/hosts.md.

The arguments go to pytest, and the exit status is pytest's.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import disks
from filelock import FileLock

from slurmfault._base import progress, settings
from slurmfault._base.errors import HostError, SlurmfaultError, exit_status
from slurmfault._base.validate import require_one_of
from slurmfault._hosts import engine, images
from slurmfault._site import releases
from slurmfault._site.image import Image

EMULATED_SLOWDOWN = 10
# QEMU 7.2 can leave garbage in the flags after CMPXCHG16B, and Linux then dies of a double fault.
EMULATED_CPU = "Nehalem,-cx16"
BLANK_DISKS = {"var.raw": 8 << 30, "swap.raw": 1 << 30}
KERNEL_ARGUMENTS = (
    "root=/dev/vda ro console=ttyS0 panic=-1 systemd.hostname=guest "
    "systemd.default_timeout_start_sec=infinity "
    # QEMU translates a program anew for each address that it is loaded at, and page-table
    # isolation would flush its TLB at each system call.
    "norandmaps mitigations=off"
)


def has_kvm():
    """A virtual machine may have the device without the hardware, and then the guest hangs."""
    flags = Path("/proc/cpuinfo").read_text().split()
    return os.access("/dev/kvm", os.R_OK | os.W_OK) and ("vmx" in flags or "svm" in flags)


def write_checkout(path):
    """Archive the files as they are now, so that edits during a run do not reach the guest."""
    parts = ["pyproject.toml", "cluster", "harness", "scenarios", "tests"]
    subprocess.run(
        ["tar", "-cf", path, "--exclude=__pycache__", *parts], cwd=disks.CHECKOUT, check=True
    )


def write_command(path, slurm, slowdown, arguments):
    pytest = ["python3", "-m", "pytest", "--slurmfault-artifacts=../evidence", *arguments]
    variables = f"SLURMFAULT_SLURM={slurm} SLURMFAULT_SLOWDOWN={slowdown}"
    path.write_text(f"export {variables}\npython3 -m slurmfault doctor\n{shlex.join(pytest)}\n")


def boot(share, system, image, *, kvm):
    """Run the guest until it powers off, with its output as ours."""
    for name in ("vmlinuz", "initrd.img"):
        with (share / name).open("wb") as file:
            subprocess.run(
                ["unsquashfs", "-cat", system, f"boot/{name}-*"], stdout=file, check=True
            )
    for name, size in BLANK_DISKS.items():
        with (share / name).open("wb") as file:
            file.truncate(size)
    (share / "system.raw").symlink_to(system)
    (share / "image.raw").symlink_to(image)

    command = ["nice", "-n5", "qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot"]
    command += ["-accel", "kvm", "-cpu", "host"] if kvm else ["-accel", "tcg", "-cpu", EMULATED_CPU]
    command += ["-smp", "2", "-m", "4096", "-nic", "none", "-device", "virtio-rng"]
    command += ["-kernel", "vmlinuz", "-initrd", "initrd.img", "-append", KERNEL_ARGUMENTS]
    for name in ("system.raw", "image.raw"):
        command += ["-drive", f"file={name},if=virtio,format=raw,readonly=on"]
    for name in BLANK_DISKS:
        command += ["-drive", f"file={name},if=virtio,format=raw,cache=unsafe"]
    command += ["-virtfs", "local,path=.,mount_tag=share,security_model=none"]
    command += ["-serial", "file:console.log", "-chardev", "stdio,id=output"]
    command += ["-device", "virtio-serial", "-device", "virtserialport,chardev=output,name=output"]
    # At the end of its input, QEMU would close the guest's output too.
    guest = subprocess.Popen(command, cwd=share, stdin=subprocess.PIPE)
    try:
        guest.wait()
    finally:
        guest.kill()
        for path in [*share.glob("*.raw"), share / "vmlinuz", share / "initrd.img"]:
            path.unlink()


def main(arguments):
    if platform.machine() != "x86_64":
        raise HostError("The guest runs the host's own images, and needs an x86-64 host.")
    slurm = releases.choose(None)
    kvm = has_kvm()
    slowdown = 1 if kvm else EMULATED_SLOWDOWN
    if os.environ.get("SLURMFAULT_SLOWDOWN"):
        slowdown = settings.slowdown()

    guest_engine = os.environ.get("GUEST_ENGINE") or "docker"
    require_one_of("GUEST_ENGINE", guest_engine, ("docker", "podman"))
    client = engine.connect()
    tag = images.ensure(client, Image(slurm))
    share = disks.cache() / f"run-{slurm}"
    shutil.rmtree(share, ignore_errors=True)
    share.mkdir()
    write_checkout(share / "checkout.tar")
    write_command(share / "command.sh", slurm, slowdown, arguments)
    shutil.copy(disks.HERE / "inside.sh", share)
    (share / "engine").write_text(guest_engine)
    with engine.explained("make the guest's disks"):
        disks.write_hollow_image(client, tag, share / "image.tar")
        system, image = disks.system_disk(client), disks.image_disk(client, tag)

    progress.say(f"booting {'with KVM' if kvm else 'under emulation'}, slowdown {slowdown:g}")
    boot(share, system, image, kvm=kvm)
    if not (share / "status").exists():
        raise SlurmfaultError(f"The guest stopped before pytest ended. See {share}/console.log.")
    progress.say(f"the evidence and the guest's console are in {share}")
    return int((share / "status").read_text())


if __name__ == "__main__":
    try:
        with FileLock(disks.cache() / "lock"):
            sys.exit(main(sys.argv[1:]))
    except SlurmfaultError as error:
        progress.say(str(error))
        sys.exit(exit_status(error))
    except KeyboardInterrupt:
        sys.exit(130)
