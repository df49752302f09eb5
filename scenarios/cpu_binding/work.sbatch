#!/bin/bash
srun "$@" echo "work done"
