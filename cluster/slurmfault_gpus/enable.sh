#!/bin/sh
# Give a node its GPUs, as it starts. The arguments are its name, each GPU's MiB, and their types.
set -eu
here=$(dirname "$0")
mkdir /run/slurmfault/gpus
install -m 666 /dev/null /run/slurmfault/gpus/refusals
# Each Python's .pth file looks for this link.
ln -s "$here" /opt/slurmfault/lib/
ln -sf "$here/libnvidia-ml.so.1" "$here/libcuda.so.1" /usr/lib/
ln -sf libcuda.so.1 /usr/lib/libcuda.so
ldconfig
printf '#!/bin/sh\nexec /usr/bin/python3 -I -m slurmfault_gpus.smi "$@"\n' > /usr/bin/nvidia-smi
chmod +x /usr/bin/nvidia-smi
/usr/bin/python3 -Ic '
import sys
from slurmfault_gpus import record
record.create(record.PATH, sys.argv[1], sys.argv[3:], int(sys.argv[2]) * record.MEBIBYTE)
' "$@"
