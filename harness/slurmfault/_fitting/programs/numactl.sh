while [[ $1 == -* ]]; do
    case $1 in -[imNCp] | --interleave | --membind | --cpunodebind | --physcpubind) shift ;; esac
    shift
done
exec "$@"
