"""Give each fake descriptor a number that no real file has.

pyfakefs counts from 3, so C code that is handed such a number would use whatever real file has it.
Here each number is held by a real, empty decoy, which cannot be read and shows any write.
"""

import contextlib
import itertools
from typing import Any, NamedTuple

from pyfakefs.fake_file import FakePipeWrapper

from slurmfault._plugin.fakefs.landlock import real


class _Decoy(NamedTuple):
    inode: tuple[int, int]
    stands_for: Any


class Descriptors:
    def __init__(self, filesystem: Any, folder: str) -> None:
        """Decoys are made in the real `folder`."""
        self._filesystem, self._add = filesystem, filesystem.add_open_file
        self._names = (f"{folder}/{number}" for number in itertools.count())
        self._decoys: dict[int, _Decoy] = {}
        self._written: list[str] = []
        filesystem.add_open_file = self._add_open_file

    def path_of(self, number: int) -> str | None:
        """The fake file's path, if `number` is one of these descriptors."""
        decoy = self._decoys.get(number)
        return decoy and str(getattr(decoy.stands_for.get_object(), "path", f"descriptor {number}"))

    def written(self) -> list[str]:
        """The fake files whose descriptors were written to behind Python's back."""
        return self._written + [str(self.path_of(n)) for n in self._decoys if self._is_used(n)]

    def close(self) -> None:
        for number in list(self._decoys):
            self._release(number)

    def _add_open_file(self, wrapper: Any, new_fd: int = -1) -> int:
        for number in [each for each in self._decoys if not self._filesystem.open_files[each]]:
            self._release(number)
        if new_fd >= 0:
            return int(self._add(wrapper, new_fd))
        if isinstance(wrapper, FakePipeWrapper) and wrapper.filedes is None:
            return int(self._add(wrapper, wrapper.fd))  # the pipe is real, and a child may get it
        name = next(self._names)
        number = real.open(name, real.O_WRONLY | real.O_CREAT)
        real.unlink(name)
        if number in self._decoys:  # C code has closed the last one
            self._written.append(str(self.path_of(number)))
        status = real.fstat(number)
        self._decoys[number] = _Decoy((status.st_dev, status.st_ino), wrapper)
        return int(self._add(wrapper, number))

    def _status(self, number: int) -> Any:
        """None if C code has closed the decoy, whose number may now be another file's."""
        with contextlib.suppress(OSError):
            status = real.fstat(number)
            if (status.st_dev, status.st_ino) == self._decoys[number].inode:
                return status
        return None

    def _is_used(self, number: int) -> bool:
        status = self._status(number)
        return status is None or status.st_size > 0

    def _release(self, number: int) -> None:
        if self._is_used(number):
            self._written.append(str(self.path_of(number)))
        if self._status(number):
            real.close(number)
        del self._decoys[number]
