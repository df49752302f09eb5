"""Print the tasks that these databases hold: rows.py FILE..."""

import sqlite3
import sys

for path in sys.argv[1:]:
    for (task,) in sqlite3.connect(path).execute("select task from results"):
        print(task)
