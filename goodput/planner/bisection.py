"""How far a condition holds either side of a point."""

from collections.abc import Callable


def edges(holds: Callable[[int], bool], inside: int, least: int, most: int) -> tuple[int, int]:
    """The ends of the range around `inside` in which `holds`, which is true of one range only."""

    def edge(good: int, bad: int) -> int:
        while abs(bad - good) > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if holds(middle) else (good, middle)
        return good

    return edge(inside, min(least, inside) - 1), edge(inside, max(most, inside) + 1)
