#!/bin/bash
# As pip and model hubs do, keep a copy in the user's cache.
set -e
cache=${XDG_CACHE_HOME:-$HOME/.cache}/models
mkdir -p "$cache"
head -c 2000000 /dev/zero > "$cache/weights.bin"
wc -c < "$cache/weights.bin"
