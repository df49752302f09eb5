runtime=${0##*/}
skip_options() {
    while :; do
        case $1 in
            --env) export "$2"; shift ;;
            --env=*) export "${1#*=}" ;;
            --pwd | --cwd) cd "$2" 2> /dev/null; shift ;;
            -B | --bind | --mount | -H | --home | -W | --workdir | -o | --overlay | --env-file \
                | --app | -S | --scratch | --image | -V | --volume | -m | --module) shift ;;
            -*) ;;
            *) break ;;
        esac
        shift
    done
    rest=("$@")
}
skip_options "$@"
if [ "$runtime" != shifter ]; then
    case ${rest[0]} in
        exec | run) ;;
        *[!a-z-]*) echo "$runtime needs exec or run before ${rest[0]}." >&2; exit 255 ;;
        *) exit 0 ;;
    esac
    skip_options "${rest[@]:1}"
    rest=("${rest[@]:1}")
fi
for name in ${!APPTAINERENV_@} ${!SINGULARITYENV_@}; do export "${name#*ENV_}=${!name}"; done
if ((!${#rest[@]})); then
    echo "The stand-in for $runtime cannot run an image's own command. Add --conda apptainer." >&2
    exit 127
fi
exec "${rest[@]}"
