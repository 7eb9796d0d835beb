"""The Kármán-Trefftz transform, which opens an airfoil into a curve close to a circle."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from afcjax.geometry import curves


@dataclass(frozen=True)
class KarmanTrefftz:
    """(z - rear) / (z - front) = ((y - 1) / (y + 1)) ** power, between the airfoil's plane z and the plane y."""

    front: complex
    rear: complex
    power: float

    def to_airfoil(self, y: np.ndarray) -> np.ndarray:
        ratio = ((y - 1) / (y + 1)) ** self.power
        return self.front + (self.rear - self.front) / (1 - ratio)

    def derivative(self, y: np.ndarray) -> np.ndarray:
        """dz/dy."""
        root = (y - 1) / (y + 1)
        partial = root ** (self.power - 1)
        return 2 * self.power * (self.rear - self.front) * partial / ((1 - partial * root) * (y + 1)) ** 2

    @property
    def far_scale(self) -> complex:
        """z / y far away."""
        return (self.rear - self.front) / (2 * self.power)


@dataclass(frozen=True)
class NearCircle:
    """An opened outline, y = centre + exp(log_radius + i angle), once round from the trailing edge."""

    transform: KarmanTrefftz
    centre: complex
    angle: np.ndarray
    log_radius: np.ndarray

    @property
    def slopes(self) -> np.ndarray:
        return np.diff(self.log_radius) / np.diff(self.angle)

    @property
    def roughness(self) -> float:
        return float(self.slopes**2 @ np.diff(self.angle))


def near_circles(outline: np.ndarray, round_tail: bool) -> list[NearCircle]:
    """The ways found to open a closed unit-chord outline into a star-shaped curve, the roundest first."""
    loop = outline[:-1]
    nose = int(loop.real.argmin())
    fronts = _foci(loop, nose)
    if round_tail:
        rears, power = _foci(loop, 0), 2.0
    else:
        rears, power = [1 + 0j], 2 - _wedge_angle(outline) / np.pi
    opened = (_opened(loop, nose, KarmanTrefftz(front, rear, power)) for front, rear in product(fronts, rears))
    return sorted((curve for curve in opened if curve is not None), key=lambda curve: curve.roughness)


def _wedge_angle(outline: np.ndarray) -> float:
    """The angle of a sharp trailing edge, taken over a length on which rounded digits do not dominate."""
    lengths = curves.arc_length(outline)
    upper, lower = np.interp([0.003, lengths[-1] - 0.003], lengths, outline) - 1
    return float(np.clip(np.angle(lower / upper), 0, np.pi / 2))


def _foci(loop: np.ndarray, tip: int) -> list[complex]:
    """Foci of parabolas fitted to a round end at several scales. A square root about its focus flattens a parabola."""
    middle = len(loop) // 2
    loop = np.roll(loop, middle - tip)
    lengths = curves.arc_length(loop)
    foci = []
    for scale in (0.001, 0.003, 0.01, 0.03, 0.1):
        arc = np.interp(lengths[middle] + scale * np.linspace(-1, 1, 101), lengths, loop)
        half_chord, chord_middle = (arc[-1] - arc[0]) / 2, (arc[-1] + arc[0]) / 2
        vertex = arc[abs(((arc - chord_middle) * half_chord.conj()).imag).argmax()]
        if vertex == chord_middle:
            continue
        focus = vertex - half_chord**2 / (4 * (chord_middle - vertex))
        if np.angle((np.roll(loop, -1) - focus) * np.conj(loop - focus)).sum() > np.pi:
            foci.append(complex(focus))
    return foci


def _opened(loop: np.ndarray, nose: int, transform: KarmanTrefftz) -> NearCircle | None:
    ratio = (loop - transform.rear) / (loop - transform.front)
    # The phase is carried outwards from the nose, which sees infinity without crossing the section.
    steps = np.append(0, np.cumsum(np.angle(ratio[1:] * ratio[:-1].conj())))
    phase = steps - steps[nose] + np.angle(ratio[nose])
    if abs(phase[1:]).max() >= np.pi * transform.power:
        return None  # The principal power in `to_airfoil` would jump.
    root = abs(ratio) ** (1 / transform.power) * np.exp(1j * phase / transform.power)
    y = (1 + root) / (1 - root)
    y = np.append(y, y[0])
    sides = abs(np.diff(y))
    centre = complex(sides @ (y[1:] + y[:-1]) / (2 * sides.sum()))
    advance = np.angle((y[1:] - centre) * np.conj(y[:-1] - centre))
    if advance.min() <= 0 or abs(advance.sum() - 2 * np.pi) > 1:
        return None
    angle = np.angle(y[0] - centre) + np.append(0, np.cumsum(advance))
    return NearCircle(transform, centre, angle, np.log(abs(y - centre)))
