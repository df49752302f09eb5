"""Put 40 MiB on the GPU. With `serve`, stay."""

import signal
import sys

import torch

model = torch.ones(40 << 18, device="cuda")
print("ready", flush=True)
if "serve" in sys.argv:
    signal.pause()
