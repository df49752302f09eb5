#!/bin/sh
# Install the programs that only the harness's own tests use.
set -eu
# shellcheck source=scripts/system.sh
. "$(dirname "$0")/system.sh"

command -v git > /dev/null || install_packages "A test installs from a git URL" git
command -v ssh > /dev/null || install_packages "A test reaches an engine over SSH" openssh-client
command -v zsh > /dev/null || install_packages "requeue.sh is tested in each shell" zsh
if ! command -v chromium > /dev/null && ! command -v google-chrome > /dev/null; then
    install_packages "The evidence page is tested in a browser" chromium
fi
