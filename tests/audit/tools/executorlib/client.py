import time
from pathlib import Path

from executorlib import SlurmClusterExecutor


def square(number):
    time.sleep(4)
    return number**2


with SlurmClusterExecutor(resource_dict={"partition": "normal"}) as executor:
    Path("out.txt").write_text(f"{executor.submit(square, 7).result()}\n")
