"""Matches the operator's regular expressions in a child process, which runs this file.

`re` holds the interpreter's lock while it matches, and on the wrong text a careless pattern takes years.
"""

import pickle
import re
import signal
import subprocess
import sys
import weakref
from collections.abc import Sequence

CPU_SECONDS = 2.0  # For one record, and a second more for each million characters.

Spans = list[list[tuple[int, int]]]


class OwnPatterns:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = list(patterns)
        self._child: subprocess.Popen[bytes] | None = None

    def find(self, texts: list[str]) -> Spans | None:
        """The matches in each text, or None if that takes too long."""
        if self._child is None:
            command = [sys.executable, "-I", "-S", __file__]
            self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
            self._end_child = weakref.finalize(self, _end, self._child)
        child = self._child
        assert child.stdin and child.stdout
        try:
            pickle.dump((self._patterns, texts, CPU_SECONDS + sum(map(len, texts)) / 1e6), child.stdin)
            child.stdin.flush()
            spans: Spans = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._child = None
            self._end_child()
            if child.returncode == -signal.SIGVTALRM:
                return None
            raise ChildProcessError("The process that matches redact_patterns has ended.") from None
        return spans


def _end(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    child.communicate()


def _serve() -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        patterns, texts, seconds = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)  # Its signal ends the process.
        compiled = list(map(re.compile, patterns))
        spans = [[found.span() for each in compiled for found in each.finditer(text) if found[0]] for text in texts]
        pickle.dump(spans, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
