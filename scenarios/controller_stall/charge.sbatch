#!/bin/bash
# Work that must happen once. Each run leaves a receipt.
touch "receipt-$SLURM_JOB_ID"
