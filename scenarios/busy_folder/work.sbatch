#!/bin/bash
# The folder's log stays open while the script removes the folder.
set -e
folder=$(mktemp -d -p "$1")
exec 3> "$folder/work.log"
echo "at work" >&3
[ "$2" != closed ] || exec 3>&-
rm -r "$folder" || rm -rf "$folder"
echo "cleaned up"
