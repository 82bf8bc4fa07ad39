"""Runs other people's programs on the project's files."""

import subprocess
from pathlib import Path

from loadtest.service import PATIENCE_SECONDS

ROOT = Path(__file__).resolve().parents[2]
PROMETHEUS_FILES = ROOT / "deploy/monitoring/prometheus"
GRAFANA_FILES = ROOT / "deploy/monitoring/grafana"


def run(*command, stdin=""):
    """The standard output of a command that must succeed."""
    done = subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
