import os
import time
from pathlib import Path


def load(name):
    return int(Path(name).read_text()) if os.path.exists(name) else 0


def save(name, value):
    Path(f"{name}.tmp").write_text(str(value))
    os.replace(f"{name}.tmp", name)


weights = load("weights.txt")
for epoch in range(load("epoch.txt") + 1, 7):
    time.sleep(0.1)
    weights += epoch
    save("weights.txt", weights)
    save("epoch.txt", epoch)
    print(f"epoch {epoch}")
save("answer.txt", weights)
