"""Recognises one airfoil in a list of points, however they are ordered and placed."""

from collections.abc import Callable

import numpy as np

from afcjax.geometry.curves import arc_length, depth_at, signed_area, turns

MIN_POINTS = 8
SAME_POINT = 2e-5  # chords

PointName = Callable[[int], str]


def selig_order(points: np.ndarray, point_name: PointName) -> np.ndarray:
    """Indices of the points from the upper trailing edge over the nose to the lower one.

    Repeated points and those across a blunt base are left out; a closed trailing edge is both first and last.
    """
    _require_enough(len(np.unique(points)))
    _refuse_far_point(points, point_name)
    order = np.arange(len(points))
    second = second_surface_start(points)
    if second:
        order[:second] = order[:second][::-1]

    left, right = _ends(points[order])
    chord = points[order[right]] - points[order[left]]
    level = (points - points[order[left]]) / chord
    last, first = order[-1], order[0]
    starts_at_right = level[first].real > 0.9 and level[last].real > 0.9
    order = _without_repeats(level, order)
    _require_enough(len(order))
    _refuse_second_loop(level, order, point_name)
    longest_side = abs(np.diff(level[order])).max()
    if signed_area(level[order]) < 0:
        order = order[::-1]
    if not _tail_is_at_right(level[order], starts_at_right):
        level = 1 - level

    order = _cut_at_tail(level, order)
    gap = abs(level[first] - level[last])
    across_base = {first, last} == {order[0], order[-1]} or min(level[first].real, level[last].real) > 0.97
    if gap > 0.5 or (gap > max(2 * longest_side, 0.05) and not across_base):
        raise ValueError(
            f"the outline is not closed: its ends, {point_name(first)} and {point_name(last)}, are {gap:.2f} chords "
            "apart; an airfoil needs both surfaces in full"
        )
    _require_enough(len(order))
    _refuse_spike(level, order, point_name)
    return order


def second_surface_start(points: np.ndarray) -> int:
    """Where the second surface begins if both run the same way along the chord, as in Lednicer files; else 0."""
    sides = abs(np.diff(points))
    jump = int(sides.argmax())
    span = abs(points - points[0]).max()
    if min(sides[jump], abs(points[-1] - points[0])) > 0.75 * span and 1 < jump < len(points) - 3:
        return jump + 1
    return 0


def _require_enough(count: int) -> None:
    if count < MIN_POINTS:
        raise ValueError(f"an airfoil needs at least {MIN_POINTS} distinct points, and there are {count}")


def _refuse_far_point(points: np.ndarray, point_name: PointName) -> None:
    distinct = np.unique(points)
    middle = np.median(distinct.real) + 1j * np.median(distinct.imag)
    reach = np.sort(abs(distinct - middle))
    if reach[-1] > 4 * reach[-3] and reach[-1] > 2 * reach[-2]:
        far = int(abs(points - middle).argmax())
        raise ValueError(f"{point_name(far)}: ({points[far].real:g}, {points[far].imag:g}) lies far from the outline")


def _ends(points: np.ndarray) -> tuple[int, int]:
    """The two points farthest apart, the one with the smaller x first."""
    one = int(abs(points - points[points.real.argmin()]).argmax())
    other = int(abs(points - points[one]).argmax())
    one = int(abs(points - points[other]).argmax())
    return (one, other) if points[one].real < points[other].real else (other, one)


def _without_repeats(level: np.ndarray, order: np.ndarray) -> np.ndarray:
    points = level[order].tolist()
    kept = [0]
    for index, point in enumerate(points):
        if abs(point - points[kept[-1]]) > SAME_POINT:
            kept.append(index)
    while len(kept) > 1 and abs(points[kept[-1]] - points[0]) <= SAME_POINT:
        kept.pop()
    return order[kept]


def _refuse_second_loop(level: np.ndarray, order: np.ndarray, point_name: PointName) -> None:
    """One airfoil goes along its chord once each way."""
    order = np.roll(order, -int(level[order].real.argmax()))
    x = level[order].real
    nose = int(x.argmin())
    retreat = np.append(x[:nose] - np.minimum.accumulate(x[:nose]), np.maximum.accumulate(x[nose:]) - x[nose:])
    if retreat.max() > 0.04:
        where = point_name(order[np.argmax(retreat > 0.04)])
        raise ValueError(f"the outline doubles back near {where}: points are out of order or hold several sections")


def _base(loop: np.ndarray) -> tuple[int, int] | None:
    """The upper and lower corner of a flat base at x = 1 on a counter-clockwise loop, if it has one."""
    bends = turns(loop)
    rear = np.flatnonzero(loop.real > 0.9)
    if len(rear) < 2:
        return None
    lower, upper = rear[np.argsort(-abs(bends[rear]), kind="stable")[:2]]
    if (upper - lower) % len(loop) > len(loop) / 2:
        lower, upper = upper, lower
    between = np.arange(lower + 1, lower + (upper - lower) % len(loop)) % len(loop)
    corners = bends[[lower, upper]] * np.sign(bends[lower])
    across = loop[upper] - loop[lower]
    square = corners.min() > np.radians(35) and corners.sum() > np.radians(110) and abs(across.imag) > abs(across.real)
    return (int(upper), int(lower)) if square and abs(bends[between]).sum() < np.radians(30) else None


def _tail_is_at_right(loop: np.ndarray, starts_at_right: bool) -> bool:
    """The tail has the flat base, or is the thinner end; where the ends are alike it is the one at larger x."""
    flat = []
    for view in (loop, 1 - loop):
        base = _base(view)
        flat.append(base is not None and abs(view[base[0]] - view[base[1]]) > 0.03)
    if flat[0] or (flat[1] and not starts_at_right):
        return flat[0]
    outline = np.roll(loop, -int(loop.real.argmax()))
    inboard = np.array([0.02, 0.1, 0.25])
    left, right = (abs(depth_at(x, np.append(outline, outline[0]))) + 1e-4 for x in (inboard, 1 - inboard))
    return bool(np.cbrt(np.prod(right / left)) < (2.0 if starts_at_right else 1.2))


def _cut_at_tail(level: np.ndarray, order: np.ndarray) -> np.ndarray:
    loop = level[order]
    base = _base(loop)
    if base is not None:
        upper, lower = base
        return np.roll(order, -upper)[: (lower - upper) % len(loop) + 1]
    # A drooped sharp edge need not be the rearmost point, but a round one has no corner to go by.
    bends = np.where(loop.real > 0.98, abs(turns(loop)), 0)
    tail = int(bends.argmax() if bends.max() > np.pi / 2 else loop.real.argmax())
    return np.append(np.roll(order, -tail), order[tail])


def _refuse_spike(level: np.ndarray, order: np.ndarray, point_name: PointName) -> None:
    """A mistyped digit shows as a point that the outline darts out to and back from."""
    outline = level[order]
    sides = np.diff(arc_length(outline))
    inner = outline[1:-1]
    sharp = abs(turns(outline)[1:-1]) > np.radians(75)
    spikes = sharp & (np.minimum(sides[:-1], sides[1:]) > 0.02) & (inner.real > 0.02)
    if spikes.any():
        worst = order[1 + np.argmax(spikes * (sides[:-1] + sides[1:]))]
        raise ValueError(f"{point_name(worst)}: the point lies off the outline that its neighbours follow")
