for real in $(type -ap "${0##*/}"); do [ "$real" -ef "$0" ] || exec "$real" "$@"; done
