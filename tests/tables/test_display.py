from collections import Counter

from cli.run.display import Display


def show(display):
    display.currency = "USD"
    with display.progress():
        display.update(Counter(sent=10), None, None)
        display.update(Counter(sent=8, answered=2), 0.1, None)
        display.update(Counter(sent=5, answered=4, failed=1), 0.25, "paused")


def test_a_terminal_gets_a_bar_with_rate_time_left_cost_and_failures(monkeypatch, capsys):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "200"}.items():
        monkeypatch.setenv(name, value)
    show(Display())
    shown = capsys.readouterr().err
    for part in ["━", "50%", "5/10 rows, ", "/s, 0:00:0", " left, 0.2500 USD, 1 failed, waiting: paused"]:
        assert part in shown


def test_a_script_gets_a_plain_line_when_the_work_is_held_up(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    show(Display())
    printed = capsys.readouterr()
    [line] = printed.err.splitlines()
    assert (printed.out, line[:9], line.endswith("1 failed, waiting: paused")) == ("", "5/10 rows", True)
