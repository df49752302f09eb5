# Requeue this job when Slurm warns it of its time limit. For bash, sh and zsh.
# From slurmfault (MIT licence).
#
#   requeue_on_signal [OPTION]... -- "$0" "$@"
#
# runs the script again as a child, with its own traps and exit status, and waits for the warning.
#   --signal=NAME, --notice=SECONDS  as in sbatch's --signal=B:NAME@SECONDS (default: USR1, 120)
#   --progress=GLOB  files that change as work is saved, seen from the folder of submission. The
#                    third attempt in a row that leaves them as they were is not requeued
#   --trap           first run the script's own trap on the warning, and let the script end
#   --pass-on=NAME   first send this signal to the script's programs, and end it after them
requeue_on_signal() {
    _rq_signal=USR1 _rq_notice=120 _rq_progress='' _rq_trap='' _rq_pass=''
    while [ "${1-}" != -- ]; do
        case ${1-} in
            --signal=*) _rq_signal=${1#*=} ;;
            --notice=*) _rq_notice=${1#*=} ;;
            --progress=*) _rq_progress=$(printf '%s\n%s' "$_rq_progress" "${1#*=}") ;;
            --trap) _rq_trap=1 ;;
            --pass-on=*) _rq_pass=${1#*=} ;;
            *) _rq_say "'${1-}' is no option. End the options with -- \"\$0\" \"\$@\""; exit 2 ;;
        esac
        shift
    done
    shift
    case $1 in */slurm_script) ;; *) return 0 ;; esac  # it is not being run as a batch script
    if [ "${REQUEUE_WATCHED_JOB-}" = "${SLURM_JOB_ID-}" ]; then
        # The child. Its own trap on the warning has a lower number, and so runs first.
        [ -z "$_rq_pass" ] || trap '_rq_await "$(_rq_programs $$)"; exit 75' WINCH
        return 0
    fi
    [ -z "${ZSH_VERSION-}" ] || emulate sh +o bgnice
    set +eux
    export REQUEUE_WATCHED_JOB="$SLURM_JOB_ID"
    _rq_warned='' _rq_work='' _rq_early='' _rq_status=127
    # A shell starts background commands with INT and QUIT ignored, and without standard input.
    env --default-signal=INT true 2> /dev/null && set -- env --default-signal=INT,QUIT "$@"
    exec 8>&2 9<&0
    sleep 2147483647 & _rq_witness=$!
    for _rq_each in HUP INT QUIT USR1 USR2 ALRM TERM XCPU URG "$_rq_signal"; do
        # shellcheck disable=SC2064
        trap "_rq_receive $_rq_each 2>&8" "$_rq_each"
    done
    (trap - INT QUIT; exec "$@" <&9 8>&- 9<&-) &
    _rq_work=$!
    [ -z "$_rq_early" ] || _rq_receive "$_rq_early"
    while :; do
        _rq_interrupted=''
        wait "$_rq_work" 2> /dev/null
        _rq_each=$?
        [ $_rq_each = 127 ] || _rq_status=$_rq_each  # 127: an earlier wait had the status
        [ -n "$_rq_interrupted" ] || break
    done
    kill "$_rq_witness" 2> /dev/null
    while [ -n "$_rq_warned" ] && kill -0 "$_rq_warned"; do wait "$_rq_warned"; done 2> /dev/null
    # Jobs that depend on this one must not take work that was stopped for done.
    [ -n "$_rq_warned" ] && [ -n "$_rq_pass" ] && [ "$_rq_status" = 0 ] && _rq_status=75
    [ "$_rq_status" = 0 ] && [ -z "$_rq_warned" ] && rm -f "$(_rq_record)"
    exit "$_rq_status"
}

# Put this job, or this one task of an array, back in the queue, unless it has been cancelled.
requeue_job() (
    set +e
    for pause in 1 2 4 8 16 30 30 30 30 0; do
        answer=$(_rq_slurm scontrol requeue Incomplete "$(_rq_id)" 2>&1) && exit 0
        case $answer in *disabled* | *denied* | *"Invalid job"* | *"No such file"*) break ;; esac
        sleep $pause
    done
    _rq_say "Slurm did not requeue the job: $answer"
    exit 1
)

# End the script, and requeue the job so that it avoids these nodes (default: this one).
requeue_elsewhere() {
    trap '' TERM  # only a job that has been requeued can be changed, and Slurm is ending it by then
    (
        set +eu
        [ -z "$(_rq_count_attempt)" ] || { _rq_say "Not requeueing: other nodes did not help."; exit; }
        nodes=$(_rq_field ExcNodeList | sed 's/^(null)$//; s/.$/&,/')${1:-$SLURMD_NODENAME}
        _rq_say "The job is requeued, and will avoid $nodes."
        requeue_job && _rq_slurm scontrol update JobId="$(_rq_id)" ExcNodeList="$nodes"
    ) || :
    exit 75
}

_rq_record() { echo "${SLURM_SUBMIT_DIR:-.}/.requeue-$SLURM_JOB_ID.txt"; }

_rq_say() { echo "requeue: $1" >&2; }

# SLURM_CLUSTERS would send the request to another cluster, where the id is another job's.
_rq_slurm() { env -u SLURM_CLUSTERS SLURM_TIME_FORMAT=%s "$@"; }

# The last task of an array has the array's own id, which names all the tasks.
_rq_id() {
    if [ "${SLURM_ARRAY_JOB_ID-}" = "$SLURM_JOB_ID" ]; then
        echo "${SLURM_JOB_ID}_$SLURM_ARRAY_TASK_ID"
    else
        echo "$SLURM_JOB_ID"
    fi
}

_rq_field() {
    _rq_slurm scontrol show job "$(_rq_id)" | sed 1d | tr ' ' '\n' | sed -n "s/^$1=//p" | head -n 1
}

_rq_is_preempted() { _rq_field PreemptTime | grep -q '^[0-9]'; }

# SIGTERM also comes from scancel. It is the warning only if that is due, which may be 60 s early.
_rq_is_due() {
    [ "$(_rq_field JobState)" = RUNNING ] || return 1
    [ "$(_rq_field EndTime)" -le $(($(date +%s) + _rq_notice + 60)) ] 2> /dev/null || _rq_is_preempted
}

_rq_receive() {
    _rq_interrupted=1
    [ -n "$_rq_work" ] || { _rq_early=$1; return; }
    if [ "$1" = "$_rq_signal" ] && { [ "$1" != TERM ] || _rq_is_due; }; then
        [ -n "$_rq_warned" ] || { _rq_on_warning & _rq_warned=$!; }
        return
    fi
    # Some sites signal only this shell, and others every process. Then the witness dies too.
    { sleep 0.1; kill -0 "$_rq_witness" && kill -s "$1" "$_rq_work"; } 2> /dev/null && return
    kill -0 "$_rq_work" 2> /dev/null && { sleep 2147483647 & _rq_witness=$!; }
}

_rq_on_warning() {
    refusal=$(_rq_count_attempt)
    if [ -n "$refusal" ] && ! _rq_is_preempted; then  # preemption is not the job's doing
        _rq_say "Not requeueing: $refusal"
        _rq_slurm scontrol update JobId="$(_rq_id)" Requeue=0  # nor may the job's own code
    else
        refusal=''
    fi
    programs=''
    [ -z "$_rq_pass" ] || programs=$(_rq_programs "$_rq_work")
    if ! echo "$programs" | grep -q " $_rq_work\$"; then  # else the shell has used exec
        [ -z "$_rq_trap" ] || kill -s "$_rq_signal" "$_rq_work"
        [ -z "$_rq_pass" ] || kill -s WINCH "$_rq_work"
    fi
    echo "$programs" | while read -r kind pid; do
        case $kind in
            handles) kill -s "$_rq_pass" "$pid" ;;
            ignores) kill -s TERM "$pid" ;;
        esac
    done 2> /dev/null
    # srun takes some signals as an order to kill its tasks, so Slurm has to deliver this one.
    case $programs in *srun*) _rq_slurm scancel --signal="$_rq_pass" "$(_rq_id)" ;; esac
    if [ -n "$_rq_trap$_rq_pass" ]; then
        _rq_await "$programs $_rq_work"
    elif ! kill -0 "$_rq_work" 2> /dev/null; then
        return  # the work has just finished
    fi
    [ -n "$refusal" ] || requeue_job
}

# Wait for the numbers in $1 to end, for three quarters of the notice at most.
_rq_await() (
    left=$((_rq_notice * 15 / 4))
    for pid in $(echo "$1" | tr -c 0-9 '\n'); do
        while [ $((left -= 1)) -gt 0 ] && kill -0 "$pid" 2> /dev/null; do sleep 0.2; done
    done
)

# Print "srun PID" or "handles PID" for the topmost processes from $1 down that can take the
# signal. If there are none, print "ignores PID" for each process, since all have to end.
_rq_programs() (
    number=1
    while [ $number -lt 32 ] && [ "$(kill -l $number)" != "$_rq_pass" ]; do
        number=$((number + 1))
    done
    ps -e -o pid= -o ppid= -o caught= -o args= | awk -v top="$1" -v bit=$((number - 1)) '
        function walk(pid,   digit, count, below) {
            digit = index("123456789abcdef", substr(mask[pid], length(mask[pid]) - int(bit / 4), 1))
            if (name[pid] == "srun") { able = able "srun " pid "\n"; return }
            if (name[pid] ~ /^-?(ba|da|z|k|t?c)?sh$/) digit = 0
            else if (pid == top) rest = "ignores " pid "\n"
            if (int(digit / 2 ^ (bit % 4)) % 2) { able = able "handles " pid "\n"; return }
            if (pid != top) rest = rest "ignores " pid "\n"
            for (count = split(children[pid], below); count; count--) walk(below[count])
        }
        { children[$2] = children[$2] " " $1; mask[$1] = $3; sub(".*/", "", $4); name[$1] = $4 }
        END { if (top in name) walk(top); printf "%s", able ? able : rest }'
)

# Record what has been saved by now, and say why the job has been requeued enough, if it has.
_rq_count_attempt() {
    # The newest files tell, but not the job's logs: small ones by content, and large ones by time.
    # shellcheck disable=SC2016
    state=$(cd "${SLURM_SUBMIT_DIR:-.}" && timeout 20 sh -c 'IFS=$(printf "\n\t")
        [ -n "$0" ] && find -H $0 -type f ! -name ".requeue-*" -printf "%T@ %s %p\n" |
        sort -n | tail -n 20 | while IFS=" " read -r time size file; do
            [ "$file" -ef "/proc/$1/fd/1" ] || [ "$file" -ef "/proc/$1/fd/8" ] && continue
            if [ "$size" -gt 16777216 ]; then echo "$time $file"; else cksum "$file"; fi
        done | sort' "$_rq_progress" $$ 2> /dev/null | cksum)
    if ! { echo "v1 $state" >> "$(_rq_record)"; } 2> /dev/null; then
        # One error must not end a long run, nor a read-only folder allow an endless one.
        _rq_say "Cannot record the job's progress in $(_rq_record)."
        [ "${SLURM_RESTART_COUNT:-0}" -lt 100 ] || echo "the job has restarted 100 times."
        return
    fi
    awk '{ stalled = (seen[$0]++ || $3 == 0) ? stalled + 1 : 0 }
        END { if (stalled >= 3) print stalled " attempts in a row saved nothing new in the files" \
                " of --progress. Check those names, and whether the job hangs."
              else if (NR > 100) print "the job has been requeued 100 times." }' "$(_rq_record)"
}
