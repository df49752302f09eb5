"""Make 100,000 files in more directories than the daemon pins, or count them."""

import os
import sys

if sys.argv[1] == "make":
    for directory in range(5000):
        os.makedirs(f"many/{directory}")
        for name in range(20):
            os.mknod(f"many/{directory}/{name}")
    for directory in range(5000):
        with open(f"many/{directory}/0", "w") as file:
            file.write("x")
else:
    walk = os.walk("many")
    sizes = [os.stat(f"{parent}/{name}").st_size for parent, _, names in walk for name in names]
    print(len(sizes), sum(sizes))
