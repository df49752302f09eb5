# Requeue this job when it falls silent. It needs requeue.sh. From slurmfault (MIT licence).
#
#   requeue_on_silence [OPTION]...
#
# starts watching the job's logs in the background.
#   --seconds=N      for how long nothing may change (default: 1800)
#   --watch=GLOB     further files whose change shows life, seen from the folder of submission
#   --not-the-log    for a job whose log grows even while it hangs
#   --progress=GLOB  files that change as work is saved. They are watched too, and the third
#                    attempt in a row that leaves them as they were is not requeued
requeue_on_silence() {
    [ -n "${SLURM_JOB_ID-}" ] && [ -z "${SLURM_STEP_ID-}" ] || return 0
    [ "${REQUEUE_SILENCE_JOB-}" != "$SLURM_JOB_ID" ] || return 0
    export REQUEUE_SILENCE_JOB="$SLURM_JOB_ID"
    (
        [ -z "${ZSH_VERSION-}" ] || emulate sh +o bgnice
        set +eux
        seconds=1800 watched='' logs='7 8' _rq_progress=''
        for option; do
            case $option in
                --seconds=*[!0-9]* | --seconds=) _rq_say "$option is no whole number."; exit 2 ;;
                --seconds=*) seconds=${option#*=} ;;
                --watch=*) watched=$(printf '%s\n%s' "$watched" "${option#*=}") ;;
                --not-the-log) logs='' ;;
                --progress=*) _rq_progress=$(printf '%s\n%s' "$_rq_progress" "${option#*=}") ;;
                *) _rq_say "'$option' is no option of requeue_on_silence."; exit 2 ;;
            esac
        done
        trap '' HUP INT QUIT USR1 USR2 ALRM TERM XCPU
        heard=$(date +%s)  # here, since the background may not run for a while
        # An orphan, so that the script's own `wait` does not wait for it.
        { _wd_await_silence && _wd_give_up; } < /dev/null 7>&1 8>&2 &
    ) || exit
}

# The time of the last change to a log or a watched file.
_wd_last_change() {
    {
        for each in $logs; do stat -c %Y - <&"$each"; done
        # shellcheck disable=SC2016
        cd "${SLURM_SUBMIT_DIR:-.}" && timeout 20 sh -c 'IFS=$(printf "\n\t")
            [ -n "$0" ] && find -H $0 -printf "%Ts\n"' "$watched$_rq_progress"
    } 2> /dev/null | sort -n | tail -n 1
}

_wd_await_silence() {
    doubts=0 ticked=''
    while sleep 2 && kill -0 $$ 2> /dev/null; do
        now=$(date +%s)
        { read -r up _ < /proc/uptime; } 2> /dev/null || up=0
        [ "${up%.*}" -le $((${ticked:-${up%.*}} + 60)) ] || heard=$now  # it was suspended
        ticked=${up%.*}
        [ $((now - heard)) -lt "$seconds" ] || changed=$(_wd_last_change)
        [ "${changed:-0}" -le "$heard" ] || heard=$changed
        # After the clock has jumped, a job that is well gets a moment to show that.
        if [ $((now - heard)) -lt "$seconds" ]; then doubts=0; else doubts=$((doubts + 1)); fi
        [ $doubts -lt 4 ] || return 0
    done
    return 1
}

_wd_give_up() {
    echo "watchdog: the job has made no progress for $seconds seconds. On $(uname -n) it has:" >&2
    ps -s "$(ps -o sid= -p $$ | tr -d ' ')" -o pid,stat,time,wchan:20,comm >&2
    refusal=$(_rq_count_attempt)
    [ -z "$refusal" ] && requeue_job && return
    [ -z "$refusal" ] || _rq_say "Not requeueing: $refusal"
    _rq_slurm scancel "$(_rq_id)"
}
