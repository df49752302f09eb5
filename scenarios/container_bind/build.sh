#!/bin/bash
# No registry can be reached, so the image is empty and borrows the host's programs.
set -e
mkdir -p /tmp/image/{usr,bin,lib,lib64,etc,tmp,proc,sys,dev}
apptainer --silent build tools.sif /tmp/image
