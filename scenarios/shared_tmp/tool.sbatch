#!/bin/bash
#SBATCH --nodelist=c1
case ${1-} in
    own-folder) TMPDIR=$(mktemp -d) && export TMPDIR ;;
    remove) rm -rf /tmp/tool ;;
esac
python3 tool.py
