"""Our own nvidia-smi. NVIDIA licenses its own for its hardware only."""
