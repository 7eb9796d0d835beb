"""The Kármán-Trefftz transform, which opens an airfoil into a curve close to a circle."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from afcjax.geometry import curves

BLADE_CLEARANCE = 0.015  # Keeps the pole inside the wall, by rounding the tip to a radius of about 1e-4 chords.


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
    """Ways to open a closed unit-chord outline into a star-shaped curve, the most promising first."""
    loop = outline[:-1]
    if round_tail:
        rears, power = _foci(loop, 0), 2.0
    else:
        rears, power = [1 + 0j], 2 - _wedge_angle(outline) / np.pi

    def roundest(fronts: list[complex], nose: int) -> list[NearCircle]:
        opened = [_opened(loop, nose, KarmanTrefftz(front, rear, power)) for front, rear in product(fronts, rears)]
        return sorted(filter(None, opened), key=lambda curve: (-len(curve.angle), curve.roughness))[:1]

    nose = int(abs(loop).argmin())
    from_focus = roundest(_foci(loop, nose), nose)
    # A nose like a blade has no room for a focus, and is opened from its tip instead.
    bends = np.where(loop.real < 0.05, curves.turns(loop), 0)
    tip = int(bends.argmax()) if bends.max() > 1 else nose
    from_tip = roundest([complex(loop[tip])], tip)
    gentle = all(len(curve.angle) == len(outline) and abs(curve.slopes).max() < 2 for curve in from_focus)
    return from_focus + from_tip if gentle else from_tip + from_focus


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
        if curves.encloses(loop, focus):
            foci.append(complex(focus))
    return foci


def _opened(loop: np.ndarray, nose: int, transform: KarmanTrefftz) -> NearCircle | None:
    to_rear, to_front = loop - transform.rear, loop - transform.front
    phase = np.angle(to_rear * to_front.conj())
    # The line between the poles subtends about π from the upper surface and -π from the lower one.
    for surface, expected in ((slice(1, nose), np.pi), (slice(nose + 1, None), -np.pi)):
        carried = np.unwrap(phase[surface])
        phase[surface] = carried + 2 * np.pi * np.round((expected - carried[len(carried) // 2]) / (2 * np.pi))
    if abs(phase).max() >= np.pi * transform.power:
        return None  # The principal power in `to_airfoil` would jump.
    rear_root = abs(to_rear) ** (1 / transform.power) * np.exp(1j * phase / transform.power)
    front_root = abs(to_front) ** (1 / transform.power)
    y = (front_root + rear_root) / (front_root - rear_root)
    y = np.append(y, y[0])
    sides = abs(np.diff(y))
    centre = complex(sides @ (y[1:] + y[:-1]) / (2 * sides.sum()))
    angle, log_radius = np.unwrap(np.angle(y - centre)), np.log(abs(y - centre))
    if abs(angle[-1] - angle[0] - 2 * np.pi) > 1:
        return None
    if to_front[nose] == 0:
        log_radius += BLADE_CLEARANCE * np.exp(-(((angle - angle[nose]) / 0.1) ** 2))
    # Points hidden from the centre are skipped; the final check finds out whether they mattered.
    seen = np.append(True, angle[1:] > np.maximum.accumulate(angle)[:-1] + 1e-9) & (angle < angle[-1] - 1e-9)
    seen[-1] = True
    return NearCircle(transform, centre, angle[seen], log_radius[seen])
