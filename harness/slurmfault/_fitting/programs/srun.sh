kept=()
while [[ $1 == -?* ]]; do
    option=("$1")
    case $1 in
        *=* | -[^-]?* | -[EHIkKlOQsuvXZ] | --exclusive | --exact | --overlap | --overcommit \
            | --label | --unbuffered | --kill-on-bad-exit | --oversubscribe | --verbose | --quiet \
            | --pty | --multi-prog | --no-* | --container-writable | --container-readonly \
            | --container-remap-root | --container-mount-home | --container-entrypoint) ;;
        *) option+=("$2") ;;
    esac
    shift ${#option[@]} || break
    case ${option[*]} in
        --mpi?none | --mpi?pmi2) kept+=("${option[@]}") ;;
        --mpi* | --container* | --no-container-* | --environment* | --uenv* | --view*) ;;
        *) kept+=("${option[@]}") ;;
    esac
done
exec /usr/bin/srun "${kept[@]}" "$@"
