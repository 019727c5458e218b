"""One file that many threads read from."""

from collections import deque
from io import FileIO
from pathlib import Path


class SharedFile:
    """Has a handle for each read in progress: behind one lock, sixteen threads would spend half their time waiting."""

    def __init__(self, path: Path) -> None:
        self.size = path.stat().st_size
        self._path = path.absolute()
        self._opened = [FileIO(self._path)]
        self._idle = deque(self._opened)

    def read(self, offset: int, count: int) -> bytes:
        if not 0 <= count <= self.size - offset:
            raise EOFError("the file ends before this tile")
        try:
            file = self._idle.pop()
        except IndexError:
            self._opened.append(file := FileIO(self._path))
        try:
            file.seek(offset)
            return file.read(count)
        finally:
            self._idle.append(file)

    def close(self) -> None:
        for file in self._opened:
            file.close()
