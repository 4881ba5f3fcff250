"""Restores in other processes than those that saved: a restart, and onto fewer ranks."""

import statistics

from goodput.calibrating.protocol import Outcome
from goodput.formats.calibration import FewerRanks

from .bench import Bench
from .checksums import Checksums, checksums, verify
from .savers import Saver

KEPT = "kept"
"""The checkpoint that outlives the case that wrote it."""


def prepare(bench: Bench) -> Checksums:
    """Write that checkpoint, and return its checksums."""
    trainer = bench.trainer()
    trainer.fill()
    Saver(bench.storage).save(trainer, KEPT)
    bench.evict(KEPT)
    return checksums(trainer.state(), bench.world)


def measure_restart(bench: Bench, saved: Checksums, imported: float) -> Outcome:
    """From the start of this process, which is a new interpreter, to the end of its first step."""
    world = bench.world
    grouped = world.together()
    trainer = bench.trainer()
    trainer.state()  # Creates the moments to load into, which is not reading.
    built = world.together()
    Saver(bench.storage).load(trainer, KEPT)
    loaded = world.together()
    verify(trainer.state(), saved, world)
    first_step_s = world.timed(trainer.step)
    ends = (imported, grouped, built, loaded)
    import_s, group_s, model_s, load_s = world.largest([end - bench.started for end in ends])
    phases_s = {
        "import": import_s,
        "group": group_s - import_s,
        "model": model_s - group_s,
        "load": load_s - model_s,
        "first_step": first_step_s,
    }
    return Outcome(restart_phases_s=phases_s)


def measure_fewer_ranks(bench: Bench, saved: Checksums) -> Outcome:
    """Cold loads of what more ranks saved."""
    trainer, saver = bench.trainer(), Saver(bench.storage)
    load_s = [bench.cold_load(saver, trainer, KEPT, saved)[0] for _ in bench.repeats("load")]
    restore = FewerRanks(ranks=bench.world.ranks, load_s=statistics.median(load_s))
    return Outcome(fewer_ranks=restore)
