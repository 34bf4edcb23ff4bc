"""The official Python MCP client, with no host."""

import sys
from pathlib import Path

from harness.lab import PATIENCE, scenario_for

NEEDS = ["mcp-python"]


@scenario_for(discover="auto", initialize="legacy")
def lists_waits_signals_and_cancels(lab, handshake):
    script = Path(__file__).parents[1] / "python_client.py"
    client = lab.spawn(lab.programs["mcp-python"], "-B", script, handshake, stdout=sys.stdout)
    assert client.wait(PATIENCE * 2) == 0
