"""Nodes that fail more often than chance explains."""

import numpy as np
from scipy import special

from goodput.history.classification import Failures
from goodput.history.records import History, label
from goodput.history.result import SIGNIFICANT, Lemon, Lemons

MOST_LISTED = 100


def find_lemons(history: History, failures: Failures, nodes: float | None) -> Lemons | None:
    """Test each node's count against Binomial(all failures, its share of the node time).

    Each p-value is multiplied by the number of nodes (Bonferroni), so that a fleet of equal nodes
    shows a false lemon at most one time in twenty.
    """
    counts = np.bincount(failures.node[failures.node >= 0])
    if not nodes or not len(counts) or (history.usage and not history.node_shares):
        return None
    fleet = max(round(nodes), len(counts))
    worst = np.argsort(-counts, kind="stable")
    suspects = worst[counts[worst] > 1][:10_000]
    names = [failures.node_names[node] for node in suspects]
    total, shares = int(counts.sum()), np.full(len(suspects), 1 / fleet)
    if history.node_shares and names:
        total, shares = len(failures.node), np.clip(history.node_shares(names), 0, 1)
    p_values = fleet * special.bdtrc(counts[suspects] - 1, total, shares)
    found = np.flatnonzero((p_values < SIGNIFICANT) & (shares > 0))[:MOST_LISTED]
    known_fleet = history.usage is None and fleet >= 20
    return Lemons(
        worst_5_percent_share=counts[worst[: fleet // 20]].sum() / total if known_fleet else None,
        nodes=tuple(
            Lemon(
                node=label(names[at]),
                failures=int(counts[suspects[at]]),
                expected=total * shares[at],
                p_value=p_values[at],
            )
            for at in found
        ),
    )
