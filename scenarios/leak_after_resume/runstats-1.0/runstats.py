"""Statistics over batches. This version keeps a running count."""


class Meter:
    def __init__(self):
        self._size = 0

    def add(self, batch):
        self._size += len(batch)

    def size(self):
        return self._size
