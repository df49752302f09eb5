#!/bin/bash
# Usage: submit_when_free.sh SBATCH_ARGUMENTS...
# Retry only the refusal that waiting clears.
until message=$(sbatch "$@" 2>&1); do
    if [[ $message != *MaxSubmitJob* ]]; then
        echo "$message" >&2
        exit 1
    fi
    sleep 0.5 # a minute, on a real cluster
done
echo "$message"
