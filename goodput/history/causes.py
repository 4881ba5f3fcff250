"""The mix of causes, cut to a length that a scenario and a reader can take."""

from collections import Counter

import numpy as np

from goodput.formats.fields import ScopeName
from goodput.history.classification import Failures
from goodput.history.records import Ints
from goodput.history.result import Tally

MOST_TALLIES = 200


def tallies_of(failures: Failures) -> tuple[Tally, ...]:
    """Each cause with its verdict: the counted first, and the commonest first among each."""
    tallies: list[Tally] = []
    for counted in (True, False):
        rows = sorted(
            (-int(records), kind.name, kind.scope or "", position)
            for position, (kind, records) in enumerate(
                zip(failures.kinds, failures.records, strict=True)
            )
            if records and kind.counted == counted
        )
        for minus_records, name, _, position in rows[:MOST_TALLIES]:
            kind = failures.kinds[position]
            tallies.append(
                Tally(
                    name=name,
                    scope=kind.scope,
                    records=-minus_records,
                    counted=counted,
                    reason=kind.reason,
                )
            )
        if rest := rows[MOST_TALLIES:]:
            name, records = f"{len(rest):,} rarer causes", -sum(row[0] for row in rest)
            tallies.append(Tally(name=name, records=records, counted=counted, reason="various"))
    return tuple(tallies)


def mix_of(failures: Failures, most: int) -> tuple[list[tuple[str, ScopeName | None]], Ints]:
    """Distinct names with their scopes, commonest first, and each failure's position among them.

    Causes beyond `most` are pooled, by scope so that none changes what it does.
    """
    counts = np.bincount(failures.kind, minlength=len(failures.kinds)).tolist()
    kinds = sorted(
        ((position, kind) for position, kind in enumerate(failures.kinds) if counts[position]),
        key=lambda entry: (-counts[entry[0]], entry[1].name, entry[1].scope or ""),
    )
    mix: dict[tuple[str, ScopeName | None], int] = {}
    positions = np.zeros(len(counts), np.int64)
    for rank, (position, kind) in enumerate(kinds):
        name = kind.name if rank < most else "rarer causes"
        positions[position] = mix.setdefault((name, kind.scope), len(mix))
    uses = Counter(name for name, _ in mix)
    named = [(f"{n} ({scope})" if scope and uses[n] > 1 else n, scope) for n, scope in mix]
    return named, positions[failures.kind]
