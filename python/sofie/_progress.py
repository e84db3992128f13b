"""Shows what a compilation is doing, in a terminal or a notebook."""

from __future__ import annotations

import sys
import threading
import time


class Progress:
    """Writes each note on a line of its own. Where a person is watching, the line counts its seconds."""

    def __init__(self) -> None:
        self._note, self._since = "", 0.0
        self._lock, self._done = threading.Lock(), threading.Event()
        self._is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules

    def __enter__(self) -> Progress:
        if self._is_watched:
            threading.Thread(target=self._tick, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self.show("")

    def show(self, note: str) -> None:
        with self._lock:
            if self._note and self._is_watched:
                print(file=sys.stderr)
            self._note, self._since = note, time.monotonic()
            if note:
                print(f"sofie: {note}", end="" if self._is_watched else "\n", file=sys.stderr, flush=True)

    def _tick(self) -> None:
        while not self._done.wait(1):
            with self._lock:
                if self._note:
                    seconds = time.monotonic() - self._since
                    print(f"\rsofie: {self._note} ({seconds:.0f} s)", end="", file=sys.stderr, flush=True)
