import json
import os
import time
from pathlib import Path

from slurmfault.mitigations import atomic_save, requeue

out = Path(os.environ["OUT"])
checkpoint = out / "state.json"
state = json.loads(checkpoint.read_text()) if checkpoint.exists() else {"epoch": 0, "total": 0}


def save():
    atomic_save.save(checkpoint, json.dumps(state))


with requeue.on_signal(save) as safe_point:
    while state["epoch"] < int(os.environ["EPOCHS"]):
        time.sleep(0.1)
        state["epoch"] += 1
        state["total"] += state["epoch"] ** 2
        print(f"epoch {state['epoch']}", flush=True)
        if state["epoch"] % 3 == 0:
            save()
        safe_point()
atomic_save.save(out / "answer.txt", f"{state['total']}\n")
