options=()
while :; do
    case $1 in
        -V | -version | --version) exit ;;
        -n | -np | --np | --n) options+=(--ntasks="$2"); shift ;;
        -x) [[ $2 != *=* ]] || export "$2"; shift ;;
        -genv | -env) export "$2=$3"; shift 2 ;;
        -mca | --mca | -gmca | --gmca | --prtemca) shift 2 ;;
        -N | -ppn | --ppn | -perhost | *-npernode | *-npersocket | *-map-by | *-bind-to \
            | *-rank-by | *-hostfile | *-machinefile | *-host | *-hosts | -H | -f | -o | -d \
            | *-depth | *-cpu-bind | *-wdir | *-prefix | -bootstrap | -launcher | -iface) shift ;;
        # Any other option has a value if the next word is no program, and the one after it goes on.
        -*) [[ $2 == -* ]] || type -- "$2" &> /dev/null ||
            if [[ $3 == -* && $2 != */* ]] || type -- "$3" &> /dev/null; then shift; fi ;;
        *) break ;;
    esac
    shift
done
export PATH
exec srun --export=ALL --overlap --overcommit "${options[@]}" "$@"
