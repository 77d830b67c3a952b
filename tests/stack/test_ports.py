import subprocess
import sys

from cli.stack import ports

PICK = """
import sys
from cli.stack import ports
ports._CANDIDATES = [int(sys.argv[1])] * 10_000 + list(range(15000, 15100))
print(ports.free_port())
"""


def test_another_process_passes_over_a_port_whose_server_has_yet_to_start():
    port = ports.free_port()
    others = subprocess.run([sys.executable, "-c", PICK, str(port)], capture_output=True, text=True, check=True)
    assert int(others.stdout) != port
