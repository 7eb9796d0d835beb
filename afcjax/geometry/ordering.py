"""Recognises one airfoil in a list of points, however they are ordered and placed."""

from collections.abc import Callable

import numpy as np

from afcjax.geometry.curves import depth_at, signed_area, turns
from afcjax.geometry.thinning import distinct, last_digit

MIN_POINTS = 8
MAX_RETREAT = 0.04  # chords that a surface may run backwards
_OFF_THE_OUTLINE = "the point lies off the outline that its neighbours follow"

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
    if second and abs((level[0] - level[second]).real) > 0.1:
        raise _not_closed(0, second, level, point_name)
    last, first = order[-1], order[0]
    starts_at_right = level[first].real > 0.9 and level[last].real > 0.9
    order = order[distinct(level[order], last_digit(points) / abs(chord))]
    _require_enough(len(order))
    _refuse_detour(level, order, point_name)
    longest_side = abs(np.diff(level[order])).max()
    if signed_area(level[order]) < 0:
        order = order[::-1]
    if not _tail_is_at_right(level[order], starts_at_right):
        level = 1 - level

    order = _cut_at_tail(level, order)
    gap = abs(level[first] - level[last])
    across_base = {first, last} == {order[0], order[-1]} or min(level[first].real, level[last].real) > 0.97
    if gap > 0.5 or (gap > max(2 * longest_side, 0.05) and not across_base):
        raise _not_closed(first, last, level, point_name)
    _require_enough(len(order))
    _refuse_spike(level, order, point_name)
    return order


def second_surface_start(points: np.ndarray) -> int:
    """Where the second surface begins if both run the same way along the chord, as in Lednicer files; else 0."""
    sides = abs(np.diff(points))
    jump = int(sides.argmax())
    span = abs(points - points[0]).max()
    if sides[jump] < 0.75 * span or not 1 < jump < len(points) - 3:
        return 0
    # Surfaces that share only one end are a file cut short, which must not pass for a flat-bottomed loop.
    share_an_end = min(abs(points[jump + 1] - points[0]), abs(points[jump] - points[-1])) < 0.01 * span
    return jump + 1 if share_an_end or abs(points[-1] - points[0]) > 0.75 * span else 0


def _not_closed(one: int, other: int, level: np.ndarray, point_name: PointName) -> ValueError:
    return ValueError(
        f"the outline is not closed: its ends, {point_name(one)} and {point_name(other)}, are "
        f"{abs(level[one] - level[other]):.2f} chords apart; an airfoil needs both surfaces in full"
    )


def _recoil(bends: np.ndarray) -> np.ndarray:
    """How far the two neighbours of each corner of a loop bend the other way."""
    return np.maximum(-np.sign(bends) * [np.roll(bends, 1), np.roll(bends, -1)], 0).sum(axis=0)


def _require_enough(count: int) -> None:
    if count < MIN_POINTS:
        raise ValueError(f"an airfoil needs at least {MIN_POINTS} distinct points, and there are {count}")


def _refuse_far_point(points: np.ndarray, point_name: PointName) -> None:
    unique = np.unique(points)
    middle = np.median(unique.real) + 1j * np.median(unique.imag)
    reach = np.sort(abs(unique - middle))
    if reach[-1] > 4 * reach[-3] and reach[-1] > 2 * reach[-2]:
        far = int(abs(points - middle).argmax())
        raise ValueError(f"{point_name(far)}: ({points[far].real:g}, {points[far].imag:g}) lies far from the outline")


def _ends(points: np.ndarray) -> tuple[int, int]:
    """The two points farthest apart, the one with the smaller x first."""
    one = int(abs(points - points[points.real.argmin()]).argmax())
    other = int(abs(points - points[one]).argmax())
    one = int(abs(points - points[other]).argmax())
    return (one, other) if points[one].real < points[other].real else (other, one)


def _refuse_detour(level: np.ndarray, order: np.ndarray, point_name: PointName) -> None:
    """One airfoil goes along its chord once each way, and does not end in a needle."""
    order = np.roll(order, -int(level[order].real.argmax()))
    loop = level[order]
    x, nose = loop.real, int(loop.real.argmin())
    retreat = np.append(x[:nose] - np.minimum.accumulate(x[:nose]), np.maximum.accumulate(x[nose:]) - x[nose:])
    doubled = retreat > MAX_RETREAT

    sides = abs(loop - np.roll(loop, 1))
    isolation = np.minimum(sides, np.roll(sides, -1))
    loneliest = int(isolation.argmax())
    bends = np.degrees(turns(loop))
    needle = abs(bends[loneliest]) > 179 or _recoil(bends)[loneliest] > 60
    if isolation[loneliest] > 3 * np.sort(sides)[-3] and (doubled.any() or needle):
        raise ValueError(f"{point_name(order[loneliest])}: {_OFF_THE_OUTLINE}")
    if doubled.any():
        where = point_name(order[doubled.argmax()])
        raise ValueError(f"the outline doubles back near {where}: points are out of order or hold several sections")


def _base(loop: np.ndarray) -> tuple[int, int] | None:
    """The upper and lower corner of a flat base at x = 1 on a counter-clockwise loop, if it has one."""
    return _square_base(loop) or _bare_base(loop)


def _square_base(loop: np.ndarray) -> tuple[int, int] | None:
    """A straight run across the chord between the two sharpest corners."""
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


def _bare_base(loop: np.ndarray) -> tuple[int, int] | None:
    """One long side across the chord, between corners that may be rounded off."""
    sides = loop - np.roll(loop, 1)
    upper = int(np.argmax(sides.imag * (loop.real > 0.9)))
    beside = abs(sides[[upper - 1, (upper + 1) % len(loop)]]).max()
    if loop[upper].real > 0.9 and sides[upper].imag > 2 * max(abs(sides[upper].real), beside):
        return upper, (upper - 1) % len(loop)
    return None


def _has_wide_base(loop: np.ndarray) -> bool:
    base = _base(loop)
    return base is not None and abs(loop[base[0]] - loop[base[1]]) > 0.01


def _tail_is_at_right(loop: np.ndarray, starts_at_right: bool) -> bool:
    """The tail is the thinner end. Between ends of like thickness a flat base decides, then the listing's start."""
    base_at_right, base_at_left = _has_wide_base(loop), _has_wide_base(1 - loop)
    if base_at_right and starts_at_right:
        return True
    outline = np.roll(loop, -int(loop.real.argmax()))
    inboard = np.array([0.02, 0.1, 0.25])
    left, right = (abs(depth_at(x, np.append(outline, outline[0]))) + 1e-4 for x in (inboard, 1 - inboard))
    allowance = (2.0 if starts_at_right else 1.2) * 2.0 ** (int(base_at_right) - int(base_at_left))
    return bool(np.cbrt(np.prod(right / left)) < allowance)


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
    sides, bends = abs(np.diff(outline)), np.degrees(turns(outline))
    bends[[0, -1]] = 0
    own, recoil = bends[1:-1], _recoil(bends)[1:-1]
    spikes = (abs(own) > 40) & (recoil > 30) & (np.minimum(sides[:-1], sides[1:]) > 0.02)
    spikes &= outline.real[1:-1] > outline.real.min()
    if spikes.any():
        worst = order[1 + np.argmax(spikes * abs(own))]
        raise ValueError(f"{point_name(worst)}: {_OFF_THE_OUTLINE}")
