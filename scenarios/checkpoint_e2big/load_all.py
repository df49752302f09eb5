"""Print the seed and step inside every checkpoint that loads."""

import pickle
from pathlib import Path

for path in sorted(Path().glob("seed_*/*")):
    try:
        model = pickle.loads(path.read_bytes())
    except (EOFError, pickle.UnpicklingError):
        continue
    print(model["seed"], model["step"])
