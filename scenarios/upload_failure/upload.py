"""Send results to the collector. As a command, send a saved file: upload.py FILE."""

import sys
import time
from pathlib import Path
from urllib.request import Request, urlopen


def upload(text, *, attempts=1, pause=0.0):
    request = Request("http://login:8000/results", text.encode(), method="PUT")
    for attempt in range(1, attempts + 1):
        try:
            urlopen(request, timeout=30).close()
            return
        except OSError:
            if attempt == attempts:
                raise
        print(f"upload {attempt} failed")
        time.sleep(pause)
        pause *= 2


if __name__ == "__main__":
    upload(Path(sys.argv[1]).read_text(), attempts=8, pause=0.25)
