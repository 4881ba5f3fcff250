"""The wall time of whole commands, once compiled, beside that of importing what they must.

python -m benchmarks.commands
"""

import statistics
import subprocess
import sys
import time

from benchmarks.machine import describe_machine

ONE_TIER = "--gpus 16384 --length 54d --step-time 5s --mtbf 3h --stall 5m --restart 10m"
CASES = {
    "importing Numba, SciPy and pydantic": ["-c", "import numba, scipy.special, pydantic.main"],
    "goodput --help": ["-m", "goodput", "--help"],
    "plan, one tier (under 2 s)": ["-m", "goodput", "plan", *ONE_TIER.split(), "--interval=30m"],
    "plan, three tiers and spares (under 10 s)": [
        "-m",
        "goodput",
        "plan",
        "--preset=frontier-100k",
    ],
}
ROUNDS = 7


def main() -> None:
    """The first round, which may compile, is not counted."""
    times: dict[str, list[float]] = {name: [] for name in CASES}
    for _ in range(ROUNDS + 1):
        for name, arguments in CASES.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
            times[name].append(time.perf_counter() - start)
    print(f"{describe_machine()}; medians of {ROUNDS} runs")
    floor = statistics.median(next(iter(times.values()))[1:])
    for name, (_, *counted) in times.items():
        median = statistics.median(counted)
        spread = f"({min(counted):.2f} to {max(counted):.2f})"
        print(f"{name:<44}{median:>6.2f} s {spread}  {median / floor:.1f}x the imports")


if __name__ == "__main__":
    main()
