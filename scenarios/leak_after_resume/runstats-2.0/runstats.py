"""Statistics over batches. This version computes them on demand, so it keeps every batch."""


class Meter:
    def __init__(self):
        self._batches = []

    def add(self, batch):
        self._batches.append(batch)

    def size(self):
        return sum(map(len, self._batches))
