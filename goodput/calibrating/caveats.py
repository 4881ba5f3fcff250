"""The reasons to doubt a calibration."""

from collections.abc import Iterator, Mapping

from goodput.calibrating.places import IN_MEMORY, OWN_CACHE
from goodput.calibrating.protocol import OUT_OF_TIME
from goodput.formats.calibration import Calibration, Caveat, Measurement, Target
from goodput.spelling import format_size

NOISY_SPREAD = 0.25
NOISY_SLOWDOWN = 0.3
"""Between the least and the greatest sample."""
WARM_SHARE = 0.1
SMALL_BYTES_PER_RANK = 16e6


def caveats(calibration: Calibration, cached_shares: Mapping[str, float]) -> tuple[Caveat, ...]:
    """`cached_shares`: by target, the most of a checkpoint that eviction left in the cache."""
    found = list(_of_the_run(calibration))
    for name in calibration.target_names:
        found += _of_a_target(calibration.target(name), cached_shares[name])
    for measurement in calibration.measurements:
        found += _of_the_samples(measurement)
    return tuple(found)


def _of_the_run(calibration: Calibration) -> Iterator[Caveat]:
    if not calibration.complete:
        yield Caveat(
            code="incomplete",
            message="the calibration ended early, so a better mode may be missing. Run it again.",
        )
    if any(skipped.reason == OUT_OF_TIME for skipped in calibration.skipped):
        yield Caveat(
            code="over-budget",
            message="not everything fitted in the time budget. Give a longer --budget, or a "
            "smaller --size.",
        )
    single = (m.mode for m in calibration.measurements if None in (m.spread.stall, m.spread.load))
    if modes := ", ".join(dict.fromkeys(single)):
        yield Caveat(
            code="noisy-samples",
            message=f"a single sample does not show how much the times of {modes} vary. Calibrate "
            "with more --repeats, and a longer --budget if there was one.",
        )
    per_rank = max(m.size_bytes for m in calibration.measurements) / calibration.ranks
    if per_rank < SMALL_BYTES_PER_RANK:
        yield Caveat(
            code="small-state",
            message=f"at {format_size(per_rank)} a rank, fixed costs hide the storage's speed, so "
            "the times scale poorly. Calibrate with a larger --size.",
        )


def _of_a_target(target: Target, cached_share: float) -> Iterator[Caveat]:
    name, kind = target.name, target.file_system or ""
    if kind in IN_MEMORY:
        yield Caveat(
            code="tmpfs",
            target=name,
            message=f"{name} is {kind}, which is memory: it is faster than a disk, and is lost "
            "with the node. Unless that is the tier you mean, calibrate a folder on real storage.",
        )
    elif cached_share > WARM_SHARE or kind.partition(".")[0] in OWN_CACHE:
        evidence = (
            f"{cached_share:.0%} of a checkpoint on {name} stayed in the page cache"
            if cached_share > WARM_SHARE
            else f"{name} is {kind}, which can keep a cache that cannot be evicted"
        )
        yield Caveat(
            code="warm-cache",
            target=name,
            message=f"{evidence}, so loads may look 2 to 3 times faster than after a failure. Time "
            "a load on another node, and give it as the tier's load.",
        )
    fits = {"saves": target.save_fit, "loads": target.load_fit}
    for what, fit in fits.items():
        if fit and not fit.trusted:
            yield Caveat(
                code="poor-fit",
                target=name,
                message=f"the fit of {what} on {name} failed its check (held-out error "
                f"{fit.held_out_error:+.0%}), so a plan scales them by bytes alone. Calibrate at "
                "the job's own size, with --like or --parameters.",
            )


def _of_the_samples(measurement: Measurement) -> Iterator[Caveat]:
    samples = measurement.samples
    varying = [
        f"{what} varies by {spread:.0%}"
        for what, spread in measurement.spread
        if spread and spread > NOISY_SPREAD
    ]
    least, most = min(samples.slowdown), max(samples.slowdown)
    if most - least > NOISY_SLOWDOWN:
        varying.append(f"slowdown runs from {least:.0%} to {most:.0%}")
    if evidence := ", ".join(varying):
        yield Caveat(
            code="noisy-samples",
            target=measurement.target,
            mode=measurement.mode,
            message=f"{measurement.mode} on {measurement.target} is uncertain: {evidence}. "
            "Calibrate on an idle node, with more --repeats.",
        )
