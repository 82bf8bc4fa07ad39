"""Runs a FastAPI peer, whose first arguments are PORT and WORKERS."""

import signal
import sys

import uvicorn

from loadtest.service import HOST


def serve(factory: str) -> None:
    # uvicorn raises the signal again once it has stopped, which would look like a failure.
    signal.signal(signal.SIGTERM, lambda *_: None)
    uvicorn.run(
        factory,
        factory=True,
        host=HOST,
        port=int(sys.argv[1]),
        workers=int(sys.argv[2]),
        loop="uvloop",
        http="httptools",
        access_log=False,
        proxy_headers=False,
        log_level="critical",  # wrk hangs up mid-request at the end of each run
    )
