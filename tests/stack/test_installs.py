import pytest

from cli.stack.errors import StackError
from cli.stack.installs import installed


def test_a_broken_off_install_is_redone_and_a_finished_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def break_off(folder):
        (folder / "half").touch()
        raise ConnectionError("connection reset")

    with pytest.raises(StackError, match="Could not install the tool: connection reset"):
        installed("tool", "the tool", break_off)
    installed("tool", "the tool", lambda folder: (folder / "whole").touch())
    folder = installed("tool", "the tool", break_off)
    assert (folder / "whole").exists()
    assert not (folder / "half").exists()
