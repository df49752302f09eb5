#!/bin/bash
# Usage: submit.sh PARTITION GPUS CONFIG [list|all|exported] [SCRIPT]
partition=$1 gpus=$2 config=$3
case ${4:-list} in
    list) settings=("--export=CONFIG=$config,NGPUs=$gpus") ;;
    all) settings=("--export=ALL,CONFIG=$config,NGPUs=$gpus") ;;
    exported) export CONFIG=$config NGPUs=$gpus ;;
esac

sbatch --partition="$partition" \
    --ntasks="$gpus" --ntasks-per-node=4 --cpus-per-task=10 --gres=gpu:4 \
    --hint=nomultithread --time=10:00:00 \
    "${settings[@]}" "${5:-train.sbatch}"
