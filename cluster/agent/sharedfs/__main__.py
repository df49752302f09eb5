"""Run the shared filesystem without an agent."""

from __future__ import annotations

import argparse
import os

from .daemon import serve


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m agent.sharedfs", description=__doc__)
    parser.add_argument("backing", type=os.path.abspath, help="the directory that all hosts share")
    parser.add_argument("mountpoint", type=os.path.abspath)
    parser.add_argument("--host", required=True, help="this host's name")
    parser.add_argument("--state", required=True, help="a shared directory outside the backing one")
    parser.add_argument("--capacity", required=True, type=int, help="bytes, for all hosts together")
    parser.add_argument(
        "--attribute-cache", type=float, default=3, help="seconds; 0 makes all hosts coherent"
    )
    return parser.parse_args()


if __name__ == "__main__":
    serve(**vars(_parse_arguments()))
