#!/bin/bash
# Print a job's state, from the controller if accounting does not answer: state.sh JOBID
sacct -nXP -j "$1" -o State 2> /dev/null || squeue -h --states=all -j "$1" -o %T
