"""Drops points that repeat, or that lie so close together that rounded digits would make a staircase of them."""

import numpy as np

from afcjax.geometry.curves import outermost

SAME_POINT = 2e-5  # chords
DIGITS_PER_SIDE = 6
MAX_SPACING = 0.005  # chords


def last_digit(points: np.ndarray) -> float:
    """The power of ten that the coordinates were rounded to, or 0 if they keep seven digits of their range or more."""
    values = np.append(points.real, points.imag)
    for step in 10.0 ** (np.floor(np.log10(np.ptp(values))) - np.arange(7)):
        if abs(values / step - np.round(values / step)).max() < 0.01:
            return float(step)
    return 0.0


def distinct(loop: np.ndarray, digit: float) -> np.ndarray:
    """Indices of the points to keep on a unit-chord loop whose last digit is `digit` chords."""
    kept = _spaced(loop, SAME_POINT, np.zeros(len(loop), bool))
    loop = loop[kept]
    spacing = min(DIGITS_PER_SIDE * digit, MAX_SPACING)
    # Both tips stay, as do the corners of a base, which flank a side much longer than those beside it.
    sides = abs(loop - np.roll(loop, 1))
    long = sides > np.maximum(2.5 * digit, 1.5 * np.maximum(np.roll(sides, 1), np.roll(sides, -1)))
    fixed = long | np.roll(long, -1)
    fixed[[outermost(loop, abs(loop - 1)), outermost(loop, abs(loop))]] = True
    return kept[_spaced(loop, spacing, fixed)]


def _spaced(loop: np.ndarray, spacing: float, fixed: np.ndarray) -> np.ndarray:
    points, stays = loop.tolist(), fixed.tolist()
    kept = [0]
    for index in range(1, len(points)):
        if abs(points[index] - points[kept[-1]]) > spacing or (stays[index] and stays[kept[-1]]):
            kept.append(index)
        elif stays[index]:
            kept[-1] = index
    if len(kept) > 1 and abs(points[kept[-1]] - points[kept[0]]) <= spacing:
        if not stays[kept[-1]]:
            kept.pop()
        elif not stays[kept[0]]:
            kept.pop(0)
    return np.array(kept)
