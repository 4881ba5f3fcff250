"""Write the synthetic Megatron-LM logs in this folder. No model was trained.

The lines have Megatron's and Slurm's forms; the job and its figures are made up. It trains on
2,048 GPUs at about 4 s a step, saves every 2,000 steps, and is hit by the failures listed below.
"""

import random
from datetime import datetime, timedelta
from pathlib import Path

STEP_S, STALL_S, LOAD_S, START_UP_S, QUEUE_S = 4.0, 45.0, 70.0, 150.0, 240.0
WATCHDOG_S = 600.0
STEPS, LOG_INTERVAL, SAVE_INTERVAL = 648_000, 100, 2_000
RUNS = ((5_130, "node"), (3_460, "hang"), (7_000, "limit"), (5_720, "crash"), (2_500, None))
"""Each run's number of steps, and what ends it."""


class Job:
    def __init__(self) -> None:
        self.now = datetime(2026, 3, 2, 9)
        self.random = random.Random(1)
        self.saved = 0

    def after(self, seconds: float) -> str:
        self.now += timedelta(seconds=seconds)
        return f"{self.now:%Y-%m-%d %H:%M:%S.%f}"

    def about(self, seconds: float, spread: float = 0.1) -> float:
        return seconds * self.random.uniform(1 - spread, 1 + spread)

    def timer(self, name: str, seconds: float) -> str:
        label = f"{name} ".ljust(48, ".")
        times = f"({seconds * 990:.2f}, {seconds * 1000:.2f})"
        return f"(min, max) time across ranks (ms):\n    {label}: {times}"

    def start(self):
        yield "# A synthetic log: see synthesize.py."
        yield "using world size: 2048, data-parallel size: 64, context-parallel size: 1"
        yield f"  save_interval ................................... {SAVE_INTERVAL}"
        init_s = self.about(START_UP_S - 30)
        yield f"time to initialize megatron (seconds): {init_s:.3f}"
        yield f"[after megatron is initialized] datetime: {self.after(init_s)} "
        load_s = self.about(LOAD_S) if self.saved else 0.0002
        if self.saved:
            yield f" loading distributed checkpoint from /ckpt at iteration {self.saved}"
            yield f"  successfully loaded checkpoint from /ckpt [ t 1/8 ] at iteration {self.saved}"
        else:
            yield "    will not load any checkpoints and will start from random"
        yield self.timer("load-checkpoint", load_s)
        yield f"[before the start of training step] datetime: {self.after(load_s + 30)} "

    def save(self, step: int):
        stall_s, self.saved = self.about(STALL_S), step
        where = f"iteration {step:7d} to /ckpt"
        yield f"[{self.after(0)}] saving checkpoint at {where} in torch_dist format"
        yield f"  [{self.after(stall_s)}] successfully saved checkpoint from {where} [ t 1/8 ]"
        yield self.timer("save-checkpoint", stall_s)

    def run(self, number: int, steps: int, ending: str | None):
        yield from self.start()
        last = self.saved + steps
        for step in range(self.saved + LOG_INTERVAL, last + 1, LOG_INTERVAL):
            step_s = round(self.about(STEP_S, 0.01), 4)
            yield (
                f" [{self.after(step_s * LOG_INTERVAL)}] iteration {step:8d}/{STEPS:8d} | "
                f"consumed samples: {step * 1024:12d} | "
                f"elapsed time per iteration (ms): {step_s * 1000:.1f} |"
            )
            if step % SAVE_INTERVAL == 0 or (step == last and ending == "limit"):
                yield from self.save(step)
        self.after(last % LOG_INTERVAL * STEP_S)
        if ending == "limit":
            yield f"[exiting program after 473.1 minutes] datetime: {self.after(0)} "
        elif ending == "node":
            self.after(90)
            when = f"{self.now:%Y-%m-%dT%H:%M:%S}"
            yield f"error: *** JOB {number} ON node017 CANCELLED AT {when} DUE TO NODE FAILURE ***"
        elif ending == "hang":
            self.after(WATCHDOG_S)
            when = f"{self.now:%m%d %H:%M:%S.%f}"
            yield f"[rank5]:[E{when}] [Rank 5] Watchdog caught collective operation timeout"
        elif ending == "crash":
            yield "srun: error: node102: task 816: Segmentation fault"
        self.after(self.about(QUEUE_S))


def write_logs(folder: Path) -> None:
    job = Job()
    for number, (steps, ending) in enumerate(RUNS, start=101):
        lines = job.run(number, steps, ending)
        (folder / f"synthetic-{number}.out").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    write_logs(Path(__file__).parent)
