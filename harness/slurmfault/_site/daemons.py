"""The daemons that a host can run."""

from slurmfault._protocol.requests import Daemon

_REAL_CLOCK = ("env", "SLURMFAULT_REAL_CLOCK=1")

# With real time, a credential that is in flight while the clock jumps stays valid.
MUNGED = Daemon(
    "munged",
    (*_REAL_CLOCK, "munged", "--foreground", "--force"),
    listens_on="/run/munge/munge.socket.2",
    user="munge",
)
MARIADBD = Daemon(
    "mariadbd",
    (*_REAL_CLOCK, "mariadbd", "--defaults-file=/etc/mysql/slurmfault.cnf"),
    listens_on="/run/mysqld/mysqld.sock",
)
# The variable lets its client library do without TLS; see cluster/config/mariadb.cnf.
SLURMDBD = Daemon(
    "slurmdbd",
    ("env", "MARIADB_TLS_DISABLE_PEER_VERIFICATION=1", "slurmdbd", "-D"),
    listens_on=6819,
)
SLURMCTLD = Daemon("slurmctld", ("slurmctld", "-D"), listens_on=6817)
SLURMD = Daemon("slurmd", ("slurmd", "-D"), listens_on=6818)
