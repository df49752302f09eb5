#!/bin/bash
srun echo "child done"
