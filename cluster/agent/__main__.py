"""Serve the harness's requests. The host ends with the connection, unless it was told to stay."""

from __future__ import annotations

import os
import signal
import threading
from typing import Any, Callable

from agent import (
    boot,
    channel,
    commands,
    daemons,
    files,
    machine,
    mount,
    network,
    parking,
    resources,
    shims,
)

_HANDLERS: dict[str, Callable[..., Any]] = {
    handler.__name__: handler
    for handler in (
        boot.prepare,
        boot.configure,
        commands.run,
        daemons.start_daemon,
        daemons.stop_daemon,
        daemons.stall_daemon,
        daemons.daemon_logs,
        files.put,
        files.read,
        files.wipe_shared,
        machine.crash,
        machine.move_clock,
        machine.scrub,
        mount.filesystem,
        network.cut_network,
        network.plug_in,
        parking.park,
        parking.unpark,
        parking.await_signal,
        parking.await_death,
        parking.freeze,
        parking.thaw,
        resources.fill_disk,
        resources.hide_proc,
        resources.limit,
        resources.signal_process,
        resources.squeeze_memory,
        resources.undo,
        shims.watch_commands,
        shims.answer_command,
    )
}


def _serve(request: channel.Message) -> None:
    number = request.pop("id")
    try:
        result = _HANDLERS[request.pop("do")](**request) or {}
    except Exception as error:
        result = {"error": str(error), "errno": getattr(error, "errno", None)}
    channel.send({"reply": number, **result})


def main() -> None:
    stays = False
    for request in channel.requests():
        if request["do"] == "answer_file":  # a job waits for each of these, so spare it a thread
            mount.answer(request["answer"])
        elif request["do"] == "stay":
            stays = True
        else:
            threading.Thread(target=_serve, args=(request,), daemon=True).start()
    if not stays:
        os._exit(0)
    # Nobody is left to answer a held call.
    mount.filesystem({"do": "release"})
    shims.release()
    while True:
        signal.pause()


main()
