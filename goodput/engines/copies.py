"""Which copies each tier holds.

Only a rollback looks past a tier's newest copy. For it, the copies are kept as a stack of stretches
(first step, last step, one interval apart), of which the newest `held` copies still exist.
"""

from goodput.compiling import plain
from goodput.engines.setup import JobNumbers, Tiers
from goodput.engines.state import MAX_STRETCHES, Run


@plain
def add_copies(run: Run, job: JobNumbers, tiers: Tiers, tier: int, first: int, last: int) -> None:
    """Count the finished copies from step `first` to step `last`, and prune to the tier's keep."""
    if last <= run.newest[tier]:
        return
    if job.rolls_back:
        interval = tiers[tier].interval_steps
        if not run.stretches[tier] or run.newest[tier] + interval != first:
            run.top[tier] = (run.top[tier] + 1) % MAX_STRETCHES
            run.stretches[tier] = min(run.stretches[tier] + 1, MAX_STRETCHES)
            run.first[tier, run.top[tier]] = first
        run.last[tier, run.top[tier]] = last
        run.held[tier] = min(run.held[tier] + (last - first) // interval + 1, tiers[tier].keep)
    run.newest[tier] = last


@plain
def destroy(run: Run, tiers: Tiers, scope: int) -> None:
    """Empty the tiers that do not survive `scope`."""
    for tier in range(len(tiers)):
        if tiers[tier].survives < scope:
            run.newest[tier] = run.held[tier] = run.stretches[tier] = 0


@plain
def void_after(run: Run, tiers: Tiers, step: int) -> None:
    """Remove every copy newer than `step`."""
    for tier in range(len(tiers)):
        interval = tiers[tier].interval_steps
        while run.newest[tier] > max(step, 0):
            top = run.top[tier]
            first, last = run.first[tier, top], run.last[tier, top]
            void = (last - max(first, step + 1)) // interval + 1
            run.held[tier] -= void
            run.last[tier, top] -= void * interval
            if run.last[tier, top] < first:
                run.top[tier] = (top + MAX_STRETCHES - 1) % MAX_STRETCHES
                run.stretches[tier] -= 1
            if run.held[tier] > 0 and run.stretches[tier] > 0:
                run.newest[tier] = run.last[tier, run.top[tier]]
            else:
                run.newest[tier] = run.held[tier] = run.stretches[tier] = 0


@plain
def resume_tier(run: Run, tiers: Tiers) -> int:
    """The tier with the newest copy, the earliest-listed on a tie, and the last if none has any."""
    best, step = len(tiers) - 1, 0
    for tier in range(len(tiers)):
        if run.newest[tier] > step:
            best, step = tier, run.newest[tier]
    return best
