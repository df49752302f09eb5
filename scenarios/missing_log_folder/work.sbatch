#!/bin/bash
mkdir -p logs # too late for this job's own log
echo done | tee result.txt
