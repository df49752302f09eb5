# The real one writes outside the job's own /tmp.
nodes=$SLURM_JOB_NUM_NODES from=${*: -2:1} to=${*: -1}
exec srun --overlap --export=ALL -N "$nodes" -n "$nodes" --ntasks-per-node=1 \
    sh -c 'cat > "$0.$$" && chmod "$1" "$0.$$" && mv "$0.$$" "$0"' \
    "$to" "$(stat -Lc %a "$from")" < "$from"
