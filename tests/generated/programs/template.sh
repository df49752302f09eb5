#!/bin/bash
#SBATCH --job-name=<%= name %>
#SBATCH --output=<%= name %>.log
exec bash work.sh "$@"
