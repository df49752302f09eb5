#!/bin/bash
srun sh -c 'exec head -c 3000000 /dev/zero > result.bin'
