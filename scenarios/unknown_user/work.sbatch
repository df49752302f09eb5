#!/bin/bash
set -e
name=$(whoami)
echo "$name ran on $SLURMD_NODENAME"
