"""`slurmfault clean`: free old images and installed software."""

import argparse

from slurmfault._hosts import engine, storage


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="this version's own images too")


def run(args: argparse.Namespace) -> int:
    for name in storage.free(engine.connect(), current_images=args.all):
        print(f"Removed {name}.")
    return 0
