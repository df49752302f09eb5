"""`slurmfault build`: build the image now, not at the first start."""

import argparse

from slurmfault._cli._common import add_cluster_options
from slurmfault._hosts import engine, images
from slurmfault._site import defaults, releases


def configure(parser: argparse.ArgumentParser) -> None:
    add_cluster_options(parser)
    parser.add_argument("--tag-only", action="store_true", help="print the tag, and build nothing")


def run(args: argparse.Namespace) -> int:
    image = images.of_site(defaults.site(), releases.choose(args.slurm))
    print(images.tag(image) if args.tag_only else images.ensure(engine.connect(), image))
    return 0
