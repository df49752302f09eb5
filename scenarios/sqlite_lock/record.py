"""Add this array task's result to a database: record.py FILE.

Task 0 is slow. It keeps its transaction open until task 1 has made its attempt.
"""

import os
import sqlite3
import sys
import time
from pathlib import Path


def wait_for(name):
    while name not in os.listdir():
        time.sleep(0.05)


task = int(os.environ["SLURM_ARRAY_TASK_ID"])
if task == 1:
    wait_for("writing")
try:
    with sqlite3.connect(sys.argv[1], timeout=0.2) as database:
        database.execute("create table if not exists results (task)")
        database.execute("insert into results values (?)", [task])
        if task == 0:
            Path("writing").touch()
            if os.environ["SLURM_ARRAY_TASK_COUNT"] != "1":
                wait_for("tried")
    print("recorded")
finally:
    if task == 1:
        Path("tried").touch()
