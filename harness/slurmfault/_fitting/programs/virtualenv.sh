while (($#)); do
    case $1 in -p | --python | --prompt) shift ;; -*) ;; *) folder=$1 ;; esac
    shift
done
mkdir -p "$folder/bin" && cd "$folder/bin" || exit
printf 'export VIRTUAL_ENV=%q PATH=%q:$PATH\ndeactivate() { :; }\n' "${PWD%/*}" "$PWD" > activate
for name in python python3; do ln -sf /usr/local/bin/python $name; done
for name in pip pip3; do ln -sf /bin/true $name; done
