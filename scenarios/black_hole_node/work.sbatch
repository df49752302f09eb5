#!/bin/bash
hostname > "$SLURM_SUBMIT_DIR/result.txt"
