import json
import os
import sys
import time
from pathlib import Path

SAVE_EVERY_SECONDS = 1800
habit, file = sys.argv[1], Path(f"state{os.environ.get('SLURM_ARRAY_TASK_ID', '')}.json")
state = json.loads(file.read_text()) if file.exists() else {"step": 0, "sum": 0}
state["sum"] += state["step"] * (habit == "doubles")
clock = getattr(time, habit, None)
saved = clock and clock()
while state["step"] < 10**6:
    time.sleep(0.1)
    state["step"] += 1
    state["sum"] += state["step"]
    if clock() - saved > SAVE_EVERY_SECONDS if clock else state["step"] % 5 == 0:
        file.with_suffix(".tmp").write_text(json.dumps(state))
        file.with_suffix(".tmp").replace(file)
        saved = clock and clock()
    print(f"step {state['step']} of 1000000")
