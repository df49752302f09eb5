import tempfile
from pathlib import Path

sessions = Path(tempfile.gettempdir(), "tool")
sessions.mkdir(exist_ok=True)
tempfile.mkdtemp(dir=sessions)
print("done")
