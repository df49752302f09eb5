#!/bin/bash
# Keep a batch of a megabyte in shared memory for each worker, as a data loader does.
set -e
trap 'rm -f /dev/shm/batch.$$.*' EXIT
head -c 1000000 /dev/zero > batch
for worker in $(seq "$1"); do
    cp --sparse=never batch "/dev/shm/batch.$$.$worker"
done
echo "$1 batches ready"
