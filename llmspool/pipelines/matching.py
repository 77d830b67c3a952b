"""Searches texts for what is to be redacted. All but small searches go to a child process, which runs this module.

`re` holds the interpreter's lock while it matches, and on the wrong text a careless pattern takes years.
"""

import pickle
import re
import signal
import subprocess
import sys
import weakref
from collections.abc import Sequence

from llmspool.pipelines.personal_data import find

REDACTED = "[redacted]"
SMALL_CHARACTERS = 2000
OWN_PATTERN_SECONDS = 2.0  # Of CPU for one record, and a second more for each million characters.
_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}")
_UNESCAPED = {"%40": "__@", "%2B": "__+"}  # As long as the escape, so that the positions hold.

Found = list[list[tuple[int, int, str]]]  # For each text: where a match starts and ends, and what replaces it.


class Matcher:
    def __init__(self, kinds: Sequence[str], phone_regions: Sequence[str], patterns: Sequence[str]) -> None:
        self._wanted = kinds, phone_regions
        self._patterns = patterns
        self._child: subprocess.Popen[bytes] | None = None

    def find(self, texts: list[str]) -> Found | None:
        """None if the operator's own patterns take too long."""
        size = sum(map(len, texts))
        if size <= SMALL_CHARACTERS and not self._patterns:
            return _find_personal_data(texts, *self._wanted)
        if self._child is None:
            command = [sys.executable, "-P", "-m", __name__]
            self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
            self._end_child = weakref.finalize(self, _end, self._child)
        child = self._child
        assert child.stdin and child.stdout
        try:
            pickle.dump((texts, self._wanted, self._patterns, OWN_PATTERN_SECONDS + size / 1e6), child.stdin)
            child.stdin.flush()
            found: Found = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._child = None
            self._end_child()
            if child.returncode == -signal.SIGVTALRM:
                return None
            raise ChildProcessError("The process that searches for what to redact has ended.") from None
        return found


def _find_personal_data(texts: list[str], kinds: Sequence[str], phone_regions: Sequence[str]) -> Found:
    return [
        [(start, end, f"[{kind}]") for form in _forms(text) for start, end, kind in find(form, kinds, phone_regions)]
        for text in texts
    ]


def _forms(text: str) -> set[str]:
    """As it is, and as it reads if it is percent-encoded, as in an access log."""
    return {text, _ESCAPE.sub(lambda match: _UNESCAPED.get(match[0].upper(), "   "), text)}


def _end(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    child.communicate()


def _serve() -> None:
    sys.excepthook = lambda *_: None  # A traceback would go to the worker's log, and could quote a text.
    while True:  # Until the parent's end of the pipe closes.
        texts, wanted, patterns, seconds = pickle.load(sys.stdin.buffer)
        found = _find_personal_data(texts, *wanted)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)  # Its signal ends the process.
        for text, spans in zip(texts, found, strict=True):
            for pattern in patterns:
                spans += [(match.start(), match.end(), REDACTED) for match in re.finditer(pattern, text) if match[0]]
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        pickle.dump(found, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
