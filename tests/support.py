"""What tests of every part share."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"
needs_shared_data = pytest.mark.skipif(
    not SHARED_DATA.is_dir(), reason="the folder of third-party samples is absent"
)


def run_goodput(*args, expect=0, **options):
    """Run the command as a user would, and check its exit code and that it did not crash."""
    done = subprocess.run(
        [sys.executable, "-m", "goodput", *map(str, args)],
        capture_output=True,
        text=True,
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def goodput_json(*args, **options):
    return json.loads(run_goodput(*args, "--json", **options).stdout)
