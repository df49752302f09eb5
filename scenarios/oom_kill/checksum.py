"""Checksum some megabytes of records: checksum.py MEGABYTES [all-at-once|guarded|streaming]."""

import sys
import zlib

megabytes, way = int(sys.argv[1]), sys.argv[2]
records = (bytes([index % 256]) * 2**20 for index in range(megabytes))

if way == "all-at-once":
    records = list(records)
elif way == "guarded":
    try:
        records = list(records)
    except MemoryError:
        sys.exit("caught it")

checksum = 0
for record in records:
    checksum = zlib.crc32(record, checksum)
print(f"checksum {checksum}")
