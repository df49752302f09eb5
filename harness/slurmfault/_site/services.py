"""The services that only some sites have: sshd, slurmrestd and a name server."""

from slurmfault._protocol.paths import USER, VOLUME, ZONE
from slurmfault._protocol.requests import Daemon, File
from slurmfault._site.releases import Release
from slurmfault._site.site import Site

SSH_PORT, REST_PORT = 22, 6820
# On the cluster's volume, so that all hosts have them, and no fault of the shared filesystem does.
SSH_USER_KEY = f"{VOLUME}/ssh/user"
SSH_HOST_KEY = f"{VOLUME}/ssh/host"
JWT_KEY = "/etc/slurm/jwt.key"
JWT_SETTINGS = ("AuthAltTypes=auth/jwt", f"AuthAltParameters=jwt_key={JWT_KEY}")

SSHD = Daemon("sshd", ("/usr/sbin/sshd", "-D", "-e"), listens_on=SSH_PORT)

# It knows the cluster's hosts, and says of any other name that there is none.
_ONLY_THE_ZONE = ("--conf-file=/dev/null", "--no-hosts", "--no-resolv", "--local=/#/")
NAME_SERVER = Daemon(
    "dns",
    ("dnsmasq", "--no-daemon", *_ONLY_THE_ZONE, f"--addn-hosts={ZONE}"),
    listens_on=53,
)

MAKE_SSH_KEYS = (
    f"mkdir {VOLUME}/ssh && for key in {SSH_USER_KEY} {SSH_HOST_KEY}; do "
    f'ssh-keygen -q -t ed25519 -N "" -C slurmfault -f $key; done && chown {USER} {SSH_USER_KEY}'
)
_SSHD_CONFIG = "/etc/ssh/sshd_config.d/slurmfault.conf"
# For `ssh host command` bash reads only this file, which gives no `module` and no site's PATH.
# Since 9.8, sshd turns away an address whose connections have failed, and all of ours are local.
PREPARE_SSHD = f"""mkdir -p /run/sshd
sed -i '1i [ -z "${{PS1-}}" ] && [ -n "${{SSH_CLIENT-}}" ] && . /etc/profile' /etc/bash.bashrc
if grep -qa persourcepenalties /usr/sbin/sshd; then echo PerSourcePenalties no >> {_SSHD_CONFIG}; fi
"""
SSH_FILES = (
    File(
        _SSHD_CONFIG,
        f"HostKey {SSH_HOST_KEY}\nAuthorizedKeysFile {SSH_USER_KEY}.pub .ssh/authorized_keys\n"
        "StrictModes no\nUsePAM no\nPasswordAuthentication no\nPermitRootLogin no\n"
        "MaxStartups 100\n".encode(),
    ),
    File(
        "/etc/ssh/ssh_config.d/slurmfault.conf",
        f"IdentityFile {SSH_USER_KEY}\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
        "LogLevel ERROR\n".encode(),
    ),
)


def slurmrestd(site: Site, release: Release) -> Daemon:
    # It refuses to run as root or as Slurm's user. The variable makes it pass on clients' tokens.
    plugins = () if site.accounting else release.rest_without_accounting
    argv = ("env", "SLURM_JWT=daemon", "slurmrestd", "-a", "rest_auth/jwt", *plugins)
    return Daemon("slurmrestd", (*argv, f"0.0.0.0:{REST_PORT}"), REST_PORT, user="daemon")


def packages(site: Site, release: Release) -> tuple[str, ...]:
    ssh = ("openssh-client", "openssh-server") * site.ssh
    return ssh + release.rest_packages * site.rest + ("dnsmasq-base",) * site.dns
