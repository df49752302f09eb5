"""Solve and link one conda environment, as asked by `conda.install` on standard input.

Lines of progress start with a count, such as `[3/9] `. All others are complaints.
"""

import asyncio
import itertools
import json
import os
import re
import sys
from typing import Any, cast

import rattler

_CHANNEL_KEY = re.compile(r"""\bchannel *= *['"]?([^'",\]]+)['"]? *,? *""")
_PRIORITIES = {
    "strict": rattler.ChannelPriority.Strict,
    "flexible": rattler.ChannelPriority.Flexible,
    "disabled": rattler.ChannelPriority.VersionFirst,
}


class _Reporter:
    """rattler calls whichever methods of its InstallerReporter are here."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._linked = itertools.count(1)

    def on_link_start(self, operation: int, package_name: str) -> int:
        os.write(1, f"[{next(self._linked)}/{self._total}] {package_name}\n".encode())
        return 0


async def _install(request: dict[str, Any]) -> None:
    # Mirrors and credentials that the user has set for all rattler-based tools.
    config = rattler.Config.load_from_default_locations("pixi")
    if not request["verify"]:
        config = config.merge(rattler.Config.from_toml("tls-no-verify = true"))
    client = rattler.Client.from_config(config)
    subdir = rattler.Subdir(request["subdir"])
    wanted = [_split_channel(spec) for spec in request["specs"]]
    names = [*_channel_names(request, config), *(name for name, _ in wanted if name)]
    channels = {name: _channel(name, request) for name in names}
    # Given as text, a spec would be read by stricter rules than conda's, which refuse `x=*=mpi_*`.
    specs = [
        rattler.MatchSpec(f"{channels[name].base_url.rstrip('/')}::{rest}" if name else rest)
        for name, rest in wanted
    ]
    priority = _PRIORITIES.get(str(request.get("channel_priority")), _PRIORITIES["flexible"])
    print("[0/0] solving", flush=True)
    records = await rattler.solve(
        list(channels.values()),
        specs,
        gateway=rattler.Gateway.from_config(config, client=client),
        platforms=[subdir, rattler.Subdir("noarch")],
        virtual_packages=_virtual_packages(request["glibc"]),
        channel_priority=priority,
    )
    print(f"[0/{len(records)}] downloading", flush=True)
    await rattler.install(
        records,
        request["tree"],
        alternative_target_prefix=request["prefix"],
        platform=subdir,
        client=client,
        execute_link_scripts=False,
        show_progress=False,
        reporter=cast(Any, _Reporter(len(records))),
    )


def _virtual_packages(glibc: str) -> list[rattler.GenericVirtualPackage]:
    """Describes the cluster's hosts to the solver, in place of this machine."""
    return [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in {"__unix": "0", "__linux": "4.18", "__glibc": glibc}.items()
    ]


def _channel_names(request: dict[str, Any], config: rattler.Config) -> list[str]:
    groups = {"defaults": request.get("default_channels", []), "nodefaults": []}
    groups |= request.get("custom_multichannels", {})
    names = [each for name in request.get("channels", []) for each in groups.get(name, [name])]
    return names or config.default_channels or ["conda-forge"]


def _channel(name: str, request: dict[str, Any]) -> rattler.Channel:
    if members := request.get("custom_multichannels", {}).get(name):
        if len(members) > 1:
            raise ValueError(f"{name} stands for several channels. Name one of them in the spec.")
        name = members[0]
    # A custom channel also holds those below it, such as lab/label/dev.
    custom = request.get("custom_channels", {})
    above = max((each for each in custom if f"{name}/".startswith(f"{each}/")), default=None)
    alias = custom.get(above) or request.get("channel_alias")
    if alias is None:
        return rattler.Channel(name)
    return rattler.Channel(name, rattler.ChannelConfig(alias.rstrip("/") + "/"))


def _split_channel(spec: str) -> tuple[str, str]:
    """The channel that a spec names, if any, and the rest of it."""
    if "::" in spec:
        name, _, rest = spec.partition("::")
    elif key := _CHANNEL_KEY.search(spec):
        name, rest = key[1], spec.replace(key[0], "").replace("[]", "").replace(",]", "]")
    else:
        return "", spec
    # The hosts' own platform is the only one that could run.
    name = re.sub(r"/(linux-\w+|noarch)$", "", name.strip())
    return "" if name == "*" else name, rest


def _main() -> None:
    status = 0
    try:
        asyncio.run(_install(json.load(sys.stdin)))
    except Exception as error:  # rattler's errors share no base class
        print(error, file=sys.stderr, flush=True)
        status = 1
    # rattler's threads may still call into Python while the interpreter shuts down.
    os._exit(status)


if __name__ == "__main__":
    _main()
