"""The conformal map from the outside of the unit circle to the outside of an airfoil."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import scipy
from numpy.typing import ArrayLike

from afcjax.geometry import curves
from afcjax.geometry.airfoil import Airfoil
from afcjax.geometry.closing import close
from afcjax.geometry.near_circle import KarmanTrefftz, NearCircle, near_circles

TARGET_ERROR = 2e-4
MAX_ERROR = 1e-3
WALL_SAMPLES = (256, 512, 1024, 2048)


@dataclass(frozen=True, eq=False)
class ConformalMap:
    """z(w) for w = ξ + iθ, ξ ≥ 0. The wall is ξ = 0; θ starts at the trailing edge and passes the upper surface first.

    The series y = centre + exp(w + Σ aₙ exp(-n w)) takes the circle to a near-circle, and a Kármán-Trefftz
    transform takes that to the airfoil.

    Attributes:
        error: The largest distance between the mapped wall and the closed outline, in chords.
    """

    transform: KarmanTrefftz
    centre: complex
    coefficients: np.ndarray = field(repr=False)
    error: float

    @property
    def far_scale(self) -> complex:
        """z ≈ far_scale · exp(w) far from the airfoil."""
        return complex(self.transform.far_scale * np.exp(self.coefficients[0]))

    def points(self, xi: ArrayLike, theta: ArrayLike) -> np.ndarray:
        """z on the grid of every ξ with every θ: complex, of shape (len(xi), len(theta))."""
        w, decay, waves = self._terms(xi, theta)
        return self.transform.to_airfoil(self.centre + np.exp(w + decay @ waves))

    def derivative(self, xi: ArrayLike, theta: ArrayLike) -> np.ndarray:
        """dz/dw on the same grid as `points`. It vanishes at a sharp trailing edge."""
        w, decay, waves = self._terms(xi, theta)
        arm = np.exp(w + decay @ waves)
        stretch = 1 - (decay * np.arange(len(self.coefficients))) @ waves
        return self.transform.derivative(self.centre + arm) * arm * stretch

    def _terms(self, xi: ArrayLike, theta: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """w, and the two factors whose matrix product is the series."""
        rings, rays = np.ravel(xi).astype(float)[:, None], np.ravel(theta).astype(float)
        modes = np.arange(len(self.coefficients))
        # The cap keeps subnormal numbers, which are slow, out of the product.
        decay = self.coefficients * np.exp(-np.minimum(rings * modes, 200))
        return rings + 1j * rays, decay, np.vander(np.exp(-1j * rays), len(modes), increasing=True).T


def conformal_map(foil: Airfoil) -> ConformalMap:
    """Maps the section's closed outline, and checks the mapped wall against it.

    Raises:
        ValueError: If no map comes within `MAX_ERROR` chords of the outline.
    """
    outline, round_tail = close(foil)
    best = None
    for near_circle in near_circles(outline, round_tail):
        for attempt in _refinements(near_circle):
            attempt = replace(attempt, error=_wall_error(attempt, outline, round_tail))
            if best is None or attempt.error < best.error:
                best = attempt
            if best.error <= TARGET_ERROR:
                return best
    if best is not None and best.error <= MAX_ERROR:
        return best
    cause = "" if best is None or np.isinf(best.error) else f" (the nearest map misses it by {best.error:.2g} chords)"
    raise ValueError(f"{foil.name or 'the section'} cannot be mapped: its outline has a step, hook or notch{cause}")


def _refinements(curve: NearCircle) -> Iterator[ConformalMap]:
    """Unchecked maps with more and more modes, by the Theodorsen-Garrick iteration."""
    log_radius = scipy.interpolate.CubicSpline(curve.angle, curve.log_radius, bc_type="periodic")
    # The plain iteration diverges on slopes above 1; this damping contracts on any slope.
    damping = 1 / (1 + min(abs(curve.slopes).max(), 5) ** 2)
    tail_angle = curve.angle[0]
    theta, lead = np.zeros(1), np.full(1, tail_angle)
    for count in WALL_SAMPLES:
        finer = 2 * np.pi * np.arange(count) / count
        theta, lead = finer, np.interp(finer, theta, lead, period=2 * np.pi)
        for _ in range(int(40 / damping)):
            spectrum = np.fft.rfft(log_radius(theta + lead))
            conjugate = np.fft.irfft(1j * spectrum)
            change = conjugate - conjugate[0] + tail_angle - lead
            lead += damping * change
            if abs(change).max() < 1e-7:
                break
        coefficients = 2 * spectrum[:-1].conj() / count
        coefficients[0] = coefficients[0].real / 2 + 1j * lead.mean()
        # Fading the upper modes out keeps a cut-off series from rippling along the wall.
        coefficients *= np.exp(-16 * np.linspace(0, 1, len(coefficients)) ** 8)
        tail = curve.centre + np.exp(curve.log_radius[0] + 1j * tail_angle)
        yield ConformalMap(curve.transform, complex(tail - np.exp(coefficients.sum())), coefficients, np.inf)


def _wall_error(candidate: ConformalMap, outline: np.ndarray, round_tail: bool) -> float:
    """The Hausdorff distance between the wall and the outline; infinite if the wall folds over."""
    count = max(1024, 4 * len(candidate.coefficients))
    arm = np.exp(2j * np.pi * np.arange(count) / count + np.fft.fft(candidate.coefficients, count))
    arm = np.append(arm, arm[0])
    wall = candidate.transform.to_airfoil(candidate.centre + arm)
    poles_inside = all(curves.encloses(candidate.centre + arm, pole) for pole in ((-1, 1) if round_tail else (-1,)))
    if not poles_inside or not np.isfinite(wall).all() or np.angle(arm[1:] / arm[:-1]).min() <= 0:
        return np.inf
    return float(max(curves.distances_to(outline, wall).max(), curves.distances_to(wall, outline).max()))
