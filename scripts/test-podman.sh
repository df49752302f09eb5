#!/bin/sh
# Build the image and run pytest on rootless Podman, as an ordinary user. The arguments go to pytest.
# Podman's store, the caches and a copy of this checkout are in one folder, which is removed.
set -eu
# shellcheck source=scripts/system.sh
. "$(dirname "$0")/system.sh"

command -v newuidmap > /dev/null || install_packages "Rootless Podman maps user ids" uidmap
work=$(mktemp -d /var/tmp/slurmfault-podman.XXXXXX)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
chmod 755 "$work"

if ! podman --version 2> /dev/null | grep -Eq 'version ([5-9]|[1-9][0-9])\.'; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) || {
        say "this needs Podman 5 on the PATH, or micromamba or conda to fetch it with."
        exit 3
    }
    say "fetching Podman 5 from conda-forge"
    "$conda" create --quiet --yes --prefix "$work/podman" --override-channels -c conda-forge 'podman>=5'
    PATH=$work/podman/bin:$PATH
    mkdir -p "$work/podman/etc/cni" && chmod 1777 "$work/podman/etc/cni" # it keeps a lock there
    mkdir -p "$work/home/.config/containers"
    cp "$work/podman/etc/containers/policy.json" "$work/home/.config/containers"
fi

mkdir -p "$work/home/checkout"
mkdir -m 700 "$work/home/run"
tar -c --exclude=__pycache__ pyproject.toml README.md LICENSE cluster harness scenarios scripts tests \
    | tar -x -C "$work/home/checkout"
# The checkout's own Python may be in a home folder that is closed to others.
/usr/bin/python3 -m venv --without-pip "$work/venv"
.venv/bin/pip --python "$work/venv/bin/python" install --quiet --editable "$work/home/checkout[dev]"
cat > "$work/storage.conf" <<END
[storage]
driver = "overlay"
graphroot = "$work/home/store"
runroot = "$work/home/run/store"
END

export HOME="$work/home" XDG_RUNTIME_DIR="$work/home/run" CONTAINERS_STORAGE_CONF="$work/storage.conf"
export PATH="$work/venv/bin:$PATH" SLURMFAULT_ENGINE=podman
unset DOCKER_HOST DOCKER_CONTEXT XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME PYTHONPATH
cd "$work/home/checkout"
if [ "$(id -u)" != 0 ]; then
    sh scripts/in-podman-store.sh "$@"
    exit
fi

# Root acts as a user who exists only in these namespaces, which also end every process.
uid=64123
for file in passwd group; do cp "/etc/$file" "$work"; done
echo "podman-test:x:$uid:$uid::$HOME:/bin/sh" >> "$work/passwd"
echo "podman-test:x:$uid:" >> "$work/group"
echo "podman-test:1900000000:65536" | tee "$work/subuid" > "$work/subgid"
mknod -m 666 "$work/fuse" c 10 229 # the mode that udev gives it, where there is a udev
chown -R $uid:$uid "$HOME"
# shellcheck disable=SC2016
unshare --mount --pid --kill-child --mount-proc sh -ec '
    for file in passwd group subuid subgid; do mount --bind "$0/$file" "/etc/$file"; done
    mount --bind "$0/fuse" /dev/fuse
    mount --make-rshared /
    USER=podman-test LOGNAME=podman-test setpriv --reuid podman-test --regid podman-test \
        --clear-groups sh scripts/in-podman-store.sh "$@"
    exit' "$work" "$@"
