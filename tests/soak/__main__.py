"""Soaks gemmd in mixed requests on loopback, checks every answer, and looks for leaks."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from tests.soak.soak import Mix, soak

parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
parser.add_argument("--binary", type=Path, default="build/gemmd")
parser.add_argument("--requests", type=int, default=1_000_000)
parser.add_argument("--seed", type=int, default=1, help="of the values and the order of requests")
parser.add_argument("--seconds", type=float, default=1200, help="after which the run fails")
options = parser.parse_args()

binary = options.binary.resolve()
scratch = Path(tempfile.mkdtemp(prefix="soak-", dir=binary.parent))
try:
    soak(binary, scratch, Mix(options.seed), options.requests, options.seconds)
except BaseException:
    print(f"The server's log and data directory are kept in {scratch}", file=sys.stderr)
    raise
shutil.rmtree(scratch)
