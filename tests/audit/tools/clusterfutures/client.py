import time
from pathlib import Path

import cfut


def square(number):
    time.sleep(4)
    return number**2


with cfut.SlurmExecutor() as executor:
    Path("out.txt").write_text(f"{executor.submit(square, 7).result()}\n")
