#!/bin/bash
# A workflow's main job: parent.sbatch inherited|clean CHILD_OPTIONS...
if [ "$1" = clean ]; then
    for name in $(compgen -e SLURM_); do
        [ "$name" = SLURM_CONF ] || unset "$name"
    done
fi
sbatch "${@:2}" child.sbatch
