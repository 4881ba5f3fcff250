import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from goodput.auditing import audit
from goodput.recorder import Recorder

LOOP = """
import os, pathlib, signal, sys, time
from goodput.recorder import Recorder

recorder, checkpoint = Recorder("logs/events.jsonl"), pathlib.Path("checkpoint")
recorder.start(gpus=8, steps=30)
with recorder.loading():
    step = resumed = int(checkpoint.read_text()) if checkpoint.exists() else 0
recorder.train(step)
while step < 30:
    time.sleep(0.001)
    step += 1
    recorder.step(step)
    if step % 10 == 0:
        with recorder.saving(step):
            if step == 20 and not resumed:
                os.kill(os.getpid(), signal.SIGKILL)
            checkpoint.write_text(str(step))
recorder.finish()
"""


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_real_loop_killed_in_a_save_and_in_a_line(tmp_path):
    def run():
        return subprocess.run([sys.executable, "-c", LOOP], cwd=tmp_path).returncode

    log = tmp_path / "logs" / "events.jsonl"
    assert run() == -signal.SIGKILL
    log.write_text(log.read_text() + '{"version":1,"time_s":17')
    assert run() == 0
    found = audit(log)
    assert [(a.from_step, a.to_step) for a in found.attempts] == [(0, 20), (10, 30)]
    assert (found.steps, found.lost_steps, found.tiers[0].stall.count) == (30, 10, 3)


def test_it_imports_only_the_standard_library():
    code = (
        "import sys; before = set(sys.modules); import goodput.recorder;"
        "print(*{m.partition('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["goodput"]


@pytest.mark.parametrize(
    ("variables", "writes"),
    [
        ({"RANK": "3"}, False),
        ({"SLURM_PROCID": "1"}, False),
        ({"RANK": "0", "SLURM_PROCID": "1"}, True),
    ],
)
def test_only_rank_0_writes(tmp_path, monkeypatch, variables, writes):
    monkeypatch.delenv("RANK", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    Recorder(tmp_path / "log").start()
    assert (tmp_path / "log").exists() == writes


def test_threads_do_not_mix_their_lines(tmp_path):
    recorder = Recorder(tmp_path / "log", rank=0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(recorder.step, np.arange(400)))
    assert sorted(record["step"] for record in records(tmp_path / "log")) == list(range(400))


def test_a_save_that_raises_is_not_recorded_as_done(tmp_path):
    with pytest.raises(OSError, match="full"), Recorder(tmp_path / "log", rank=0).saving(5):
        raise OSError("full")
    assert [record["event"] for record in records(tmp_path / "log")] == ["save_begin"]


def test_a_bad_path_fails_at_once_and_a_later_failure_only_warns_once(tmp_path):
    with pytest.raises(IsADirectoryError):
        Recorder(tmp_path, rank=0)
    recorder = Recorder(tmp_path / "log", rank=0)
    recorder.path.unlink()
    recorder.path.mkdir()
    with pytest.warns(UserWarning, match="cannot record") as caught:
        recorder.step(1)
        recorder.step(2)
    assert len(caught) == 1
