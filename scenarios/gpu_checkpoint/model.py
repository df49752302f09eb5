"""model.py save DEVICE, or model.py load [MAP_LOCATION]."""

import sys

import torch

action, *device = sys.argv[1:]
if action == "save":
    torch.save(torch.arange(3).to(*device), "model.pt")
else:
    print("loaded", torch.load("model.pt", *device))
