"""One open file that many threads read from."""

import threading
from pathlib import Path


class SharedFile:
    def __init__(self, path: Path) -> None:
        self.size = path.stat().st_size
        self._file = path.open("rb", buffering=0)
        self._lock = threading.Lock()

    def read(self, offset: int, count: int) -> bytes:
        if not 0 <= count <= self.size - offset:
            raise EOFError("the file ends before this tile")
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count)

    def close(self) -> None:
        self._file.close()
