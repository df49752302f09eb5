#!/bin/bash
echo "ran on $SLURMD_NODENAME"
