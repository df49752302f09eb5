#!/bin/bash
srun ./grid "$1"
