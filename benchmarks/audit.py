"""Does `goodput audit` stream a large log, in time that grows linearly?

    python -m benchmarks.audit [--size 1GB] [--folder DIR]

Audits a synthetic log of a tenth of the size and of the full size, each in a process of its own.
Every line is a step or a save, which is the slowest case: other lines are only searched.
Exits 1 if the time per byte or the peak memory more than doubles.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.machine import describe_machine
from goodput.quantities import parse_size
from goodput.recorder import event_line
from goodput.spelling import format_size

ORIGIN_S = 1_772_442_000
INTERVAL = 500
METRICS = (
    "learning rate: 1.500000E-04 | global batch size:  1024 | lm loss: 2.722675E+00 | loss scale: "
    "1.0 | grad norm: 0.412 | number of skipped iterations:   0 | number of nan iterations:   0 |"
)


def megatron(now_s, step):
    def stamp(seconds):
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S.%f}"

    yield (
        f" [{stamp(now_s)}] iteration {step:8d}/99999999 | consumed samples: {step * 1024:12d} | "
        f"elapsed time per iteration (ms): 1000.0 | {METRICS}\n"
    )
    if step % INTERVAL == 0:
        yield f"[{stamp(now_s)}] saving checkpoint at iteration {step} to /c\n"
        yield f"  [{stamp(now_s + 30)}] successfully saved checkpoint from iteration {step} to /c\n"


def event_log(now_s, step):
    yield event_line(now_s, "step", step=step)
    if step % INTERVAL == 0:
        yield event_line(now_s, "save_begin", step=step)
        yield event_line(now_s + 30, "save_end", step=step)


def write(path, lines_of, size_bytes):
    step = written = 0
    with path.open("w") as log:
        while written < size_bytes:
            now_s = ORIGIN_S + step + 30 * (step // INTERVAL) + 0.25
            step += 1
            written += log.write("".join(lines_of(now_s, step)))


def measure(path):
    """The CPU seconds and peak bytes of one audit."""
    command = [sys.executable, "-m", "goodput", "audit", str(path)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"goodput audit failed on {path}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", default="1GB", type=parse_size)
    parser.add_argument("--folder", help="where to write the logs for a while")
    options = parser.parse_args()
    print(describe_machine())
    linear = True
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        path = Path(folder) / "log"
        for lines_of in (megatron, event_log):
            results = []
            for size_bytes in (1e4, options.size / 10, options.size):
                write(path, lines_of, size_bytes)
                began_s = time.perf_counter()
                results.append(measure(path))
                print(
                    f"{lines_of.__name__:10} {format_size(size_bytes):>7}  "
                    f"{time.perf_counter() - began_s:6.1f} s  peak {format_size(results[-1][1])}",
                    flush=True,
                )
            (start_s, _), (small_s, small_bytes), (large_s, large_bytes) = results
            if small_s < 1.5 * start_s:
                print("  too small to tell from Python's start-up: raise --size")
                continue
            ratio = (large_s - start_s) / (small_s - start_s)
            growth = large_bytes / small_bytes
            print(
                f"  10 times the log: {ratio:.1f} times the CPU time, {growth:.2f} times the memory"
            )
            linear &= ratio < 20 and growth < 2
    sys.exit(not linear)


if __name__ == "__main__":
    main()
