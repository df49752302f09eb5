"""Save 50 small results: split.py [files|archive]."""

import sys
import zipfile
from pathlib import Path

results = {f"sample-{number}.txt": f"{number**2}\n" for number in range(50)}
if sys.argv[1] == "archive":
    with zipfile.ZipFile("samples.zip", "w") as archive:
        for name, text in results.items():
            archive.writestr(name, text)
else:
    for name, text in results.items():
        Path(name).write_text(text)
print("saved", len(results))
