# The root filesystem of a Debian machine as most users have it: systemd, cgroup v2, AppArmor,
# swap, Docker and Podman. It is never run as a container: run.py boots it in QEMU.
FROM slurmfault-base:trixie
LABEL slurmfault=image

ARG ACCEPT_EXPIRED_INDEX=0
RUN mkdir -p /etc/initramfs-tools/conf.d \
    && echo MODULES=list > /etc/initramfs-tools/conf.d/modules \
    && if [ "$ACCEPT_EXPIRED_INDEX" = 1 ]; then \
        echo 'Acquire::Check-Valid-Until "false";' > /etc/apt/apt.conf.d/expired; fi \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        apparmor dbus docker-cli docker.io e2fsprogs initramfs-tools iptables kmod \
        linux-image-amd64 procps python3 systemd-sysv udev zstd \
        crun dbus-user-session libpam-systemd podman uidmap \
    && apt-get clean

# The policies of desktop programs would be compiled at each boot. Docker brings its own.
RUN printf '%s\n' virtio_pci virtio_blk squashfs >> /etc/initramfs-tools/modules \
    && update-initramfs -u \
    && find /etc/apparmor.d -maxdepth 1 -type f ! -name runc ! -name crun ! -name podman -delete \
    && systemctl mask getty.target ldconfig.service timers.target podman-auto-update.service \
        podman-restart.service podman-clean-transient.service podman.service \
    && systemd-machine-id-setup \
    && useradd --home-dir /var/tester --groups docker tester \
    && mkdir /share

COPY site /usr/local/lib/python3.13/dist-packages
RUN python3 -m compileall -q -j 0 /usr/local/lib/python3.13/dist-packages

COPY fstab /etc/
COPY guest.service /etc/systemd/system/
RUN systemctl enable guest.service
