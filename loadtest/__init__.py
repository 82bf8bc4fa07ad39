"""Benchmarks of the engine and of the service."""

import os

# The peers report their use to their makers unless they find these when they are imported. Every
# benchmark and every suite of pytest imports this package first. OpenVINO knows only CI.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "CI": "true"}
