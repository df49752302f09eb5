"""Simulated GPUs, for the nodes of a site that asks for them. docs/gpus.md describes them.

Jobs import this with their own Python, so it needs nothing but the standard library and PyTorch.
"""
