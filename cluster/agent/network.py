"""The cluster's own network: a bridge inside the controller, and a cable from each other host.

No interface leads out of it. A Docker network would reach the engine's machine, and Docker 20.10
can deadlock for good when several containers leave one at the same time, as a cluster's do.
"""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Mapping
from pathlib import Path

from agent import paths, sockets, streams, waiting
from agent.commands import system
from slurmfault._protocol.requests import CutNetwork, JoinNetwork

_BRIDGE = paths.VOLUME / "bridge.sock"

_addresses: dict[str, str] = {}
_cuts: dict[str, CutNetwork] = {}
_rewriting = threading.Lock()


def learn(addresses: Mapping[str, str], name_server: str | None) -> None:
    _addresses.update(addresses)
    own = socket.gethostname()
    known = {own: addresses[own]} if name_server else addresses
    # Without a name for 0.0.0.0, Slurm 24.11's daemons stall for 10 s on a reverse look-up.
    _write_hosts(Path("/etc/hosts"), {"localhost": "127.0.0.1", "any": "0.0.0.0", **known})
    if name_server == own:
        _write_hosts(paths.ZONE, addresses)
    server = addresses[name_server] if name_server else "127.0.0.1"
    Path("/etc/resolv.conf").write_text(f"nameserver {server}\n")
    _write_rules()


def address_of(host: str) -> str:
    return _addresses[host]


def _write_hosts(file: Path, addresses: Mapping[str, str]) -> None:
    file.write_text("".join(f"{ip} {name}\n" for name, ip in addresses.items()))


def _bring_up(create: str) -> None:
    address = _addresses[socket.gethostname()]
    steps = [create, f"address add {address}/16 dev eth0", "link set eth0 up"]
    # Programs find their own address by routing towards a public one, which sends nothing.
    system("ip", "-batch", "-", stdin="\n".join([*steps, "route add default dev eth0\n"]))


def serve_bridge() -> None:
    """On the controller: make the bridge, and hand its namespace to the other agents."""
    # A bridge without an address of its own would change it with each new port.
    _bring_up("link add eth0 address 02:00:00:00:00:01 type bridge")
    namespace = os.open("/proc/self/ns/net", os.O_RDONLY)

    def hand_over(client: socket.socket, pid: int) -> None:
        socket.send_fds(client, [b"."], [namespace])

    sockets.serve(_BRIDGE, 0o600, hand_over)


@JoinNetwork.handler
def join_network(_: JoinNetwork) -> None:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(waiting.PATIENCE)
        client.connect(str(_BRIDGE))
        (descriptor,) = socket.recv_fds(client, 1, 1)[1]
    # An interface's name has 15 characters at most, which a host's may exceed.
    port = f"port{list(_addresses).index(socket.gethostname())}"
    namespace = f"/proc/{os.getpid()}/fd/{descriptor}"
    _bring_up(f"link add eth0 type veth peer name {port} netns {namespace}")
    system("nsenter", f"--net={namespace}", "ip", "link", "set", port, "master", "eth0", "up")
    os.close(descriptor)


@CutNetwork.handler
def cut_network(request: CutNetwork) -> None:
    with _rewriting:
        _cuts[request.key] = request
        _write_rules()
        streams.set_cut_off(any(cut.breaks_streams for cut in _cuts.values()))


def _write_rules() -> None:
    incoming, outgoing = [], ["oif lo accept"]
    for cut in _cuts.values():
        for peer in cut.peers:
            incoming.append(f"ip saddr {_addresses[peer]} drop")
            verdict = "reject with icmp type host-unreachable" if cut.reject else "drop"
            outgoing.append(f"ip daddr {_addresses[peer]} {verdict}")
    outgoing.append(f"ip daddr {{ {', '.join(_addresses.values())} }} accept")
    outgoing.append("reject with icmpx type no-route")  # a job that phones home fails at once
    chains = "".join(
        f"chain {hook} {{ type filter hook {hook} priority 0\n" + "\n".join(rules) + "\n}\n"
        for hook, rules in (("input", incoming), ("output", outgoing))
    )
    table = "table inet slurmfault"
    apply_rules(f"{table}\ndelete {table}\n{table} {{\n{chains}}}\n")


def apply_rules(text: str) -> None:
    system("nft", "-f", "/dev/stdin", stdin=text)
