if [ "$1" = venv ]; then exec virtualenv .venv "${@:2}"; fi
[ "$1" = run ] || exit 0
shift
while :; do
    case $1 in
        -e | --environment | -p | --python | --with | --extra | --group | --project | --env-file \
            | --manifest-path) shift 2 ;;
        --directory) cd "$2" || exit; shift 2 ;;
        -m | *.py) exec python "$@" ;;
        -*) shift ;;
        *) exec "$@" ;;
    esac
done
