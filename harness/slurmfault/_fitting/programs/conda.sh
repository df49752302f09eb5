case $1 in
    info) echo /opt/conda ;;
    run)
        shift
        while :; do
            case $1 in -n | -p | --name | --prefix) shift 2 ;; -*) shift ;; *) exec "$@" ;; esac
        done ;;
esac
