"""The hardware that a benchmark ran on."""

import os
import platform
import re
from pathlib import Path


def describe_machine() -> str:
    """Processor, cores and Python version."""
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = found[1] if found else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}"
