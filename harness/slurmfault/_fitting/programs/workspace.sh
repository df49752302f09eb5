while [[ $1 == -* ]]; do
    case $1 in -[Fmru]) shift ;; esac
    shift
done
mkdir -p "/shared/home/workspaces/$1" && echo "/shared/home/workspaces/$1"
