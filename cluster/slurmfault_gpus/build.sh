#!/bin/sh
# Compile the libraries, as the image is built. No program finds them before enable.sh has run.
set -eu
cd "$(dirname "$0")"
cc="gcc -O2 -Wall -Wextra -shared -fPIC"
$cc -o libnvidia-ml.so.1 -Wl,-soname,libnvidia-ml.so.1 native/nvml.c native/record.c
$cc -o libcuda.so.1 -Wl,-soname,libcuda.so.1 native/cuda.c native/record.c
$cc -o /usr/lib/slurmfault-gpus.so native/spank_gpus.c
