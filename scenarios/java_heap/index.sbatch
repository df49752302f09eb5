#!/bin/bash
#SBATCH --mem=1G
# As many tools' wrapper scripts do, this sets a small heap unless it is told otherwise.
java "-Xmx${HEAP:-64m}" Index.java "$1"
