"""Timing one mode: saves inside a running training loop, then cold restores."""

import threading
import time
from concurrent.futures import Future
from itertools import pairwise
from typing import Any

from goodput.calibrating.protocol import ModeSamples, Outcome, Save
from goodput.formats.fields import ModeName

from .allocator import new_pages, reuse_pages
from .bench import Bench
from .checksums import checksums
from .memory import MemoryGauge
from .savers import Saver, saver_for
from .trainer import Trainer, count_of, size_of

_BASELINE_STEPS = 2
_BASELINE_S = 0.3
"""Before each asynchronous save, undisturbed steps are timed for at least this long."""
_SAVING_SHARE = 0.7
"""Of the case's allowance; the rest is for loads."""


def measure_mode(bench: Bench, mode: ModeName) -> Outcome:
    """The first save, the steady ones, and loads of the last."""
    world, trainer = bench.world, bench.trainer()
    saver = saver_for(mode, bench.storage, world)
    reuse_pages()
    trainer.step()
    trainer.fill()
    trainer.step()  # The heap has now grown to what steps need.
    gauge = MemoryGauge()
    step_s = _undisturbed_steps(trainer, saver)
    gauge.note_steps()

    bench.say("first save")
    name = "save-0"
    saves, delete_s = [_timed_save(trainer, saver, name, gauge)], []
    for repeat in bench.repeats("save", _SAVING_SHARE):
        # A folder is never written twice: old and new files would load together without an error.
        delete_s.append(bench.remove(name))
        name = f"save-{repeat}"
        step_s += _undisturbed_steps(trainer, saver)
        saved = checksums(trainer.state(), world)
        saves.append(_timed_save(trainer, saver, name, gauge))
    state = trainer.state()
    bench.check_size(name, state)
    extra_bytes = world.gathered(gauge.extra_bytes())

    # Loads come last, since they replace the tensors by which a stager finds its buffers.
    loads = [bench.cold_load(saver, trainer, name, saved) for _ in bench.repeats("load")]
    samples = ModeSamples(
        size_bytes=size_of(state),
        tensors_per_rank=count_of(state),
        saves=tuple(saves),
        step_s=tuple(step_s),
        load_s=tuple(load_s for load_s, _ in loads),
        delete_s=tuple(delete_s),
        cached_share=max(share for _, share in loads),
        host_memory_bytes=_fullest_node(extra_bytes, world.ranks_per_node),
        staging=saver.staging,
    )
    return Outcome(mode=samples)


def _undisturbed_steps(trainer: Trainer, saver: Saver) -> list[float]:
    """Each step ends in the one collective that it also ends in while a write is in flight."""
    world = trainer.world
    least_steps, least_s = (_BASELINE_STEPS, _BASELINE_S) if saver.staging else (1, 0.0)
    ends = [world.together()]
    more = True
    while more:
        trainer.step()
        more = world.anywhere(world.now() - ends[0] < least_s or len(ends) < least_steps)
        ends.append(time.monotonic())
    return world.largest([end - start for start, end in pairwise(ends)])


def _timed_save(trainer: Trainer, saver: Saver, name: str, gauge: MemoryGauge) -> Save:
    """Save, and train on until every rank's write has ended. So no two are ever in flight."""
    world = trainer.world
    gauge.reset()
    with new_pages():
        start = world.together()
        future = saver.save(trainer, name)
        write = _Write(future) if future else None
        stalled = world.now()
    gauge.note_save(with_steps=False)
    if write is None:
        return Save(stall_s=world.largest([stalled - start])[0])
    steps, writing = 0, True
    while writing:
        trainer.step()
        world.now()
        steps += 1
        writing = world.anywhere(not write.has_ended())
    stall_s, written_s, trained_s = world.largest(
        [stalled - start, write.ended - start, time.monotonic() - start]
    )
    gauge.note_save(with_steps=True)
    return Save(
        stall_s=stall_s,
        persist_s=max(0.0, written_s - stall_s),
        steps=steps,
        steps_s=trained_s - stall_s,
    )


class _Write:
    """Notes the moment that a background write ends, which is seldom the end of a step."""

    def __init__(self, future: Future[Any]) -> None:
        self._future = future
        self._noted = threading.Event()
        self.ended = 0.0
        future.add_done_callback(self._note)

    def _note(self, _: Future[Any]) -> None:
        self.ended = time.monotonic()
        self._noted.set()

    def has_ended(self) -> bool:
        if noted := self._noted.is_set():
            self._future.result()  # A failed write shows nowhere else.
        return noted


def _fullest_node(extra_bytes: list[int | None], ranks_per_node: int) -> int | None:
    known = [extra for extra in extra_bytes if extra is not None]
    if len(known) < len(extra_bytes):
        return None
    return max(sum(known[at : at + ranks_per_node]) for at in range(0, len(known), ranks_per_node))
