"""Means, amplitude and shedding frequency of a force history."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

STEADY_AMPLITUDE = 1e-3
"""Lift that swings by less is rounding noise or a dying transient, and has no Strouhal number."""


class ForceStatistics(NamedTuple):
    cl: float
    cd: float
    cl_amplitude: float
    """Half of peak to peak."""
    strouhal: float | None
    """Of the strongest lift oscillation; None for a steady flow."""


def force_statistics(cl: ArrayLike, cd: ArrayLike, interval: float) -> ForceStatistics:
    """Statistics of forces that are means over consecutive intervals, spanning several shedding periods.

    A Hann window makes the means those of whole periods without having to find one, so it serves period-doubled and
    chaotic shedding too.
    """
    lift, drag = np.asarray(cl, float), np.asarray(cd, float)
    window, time = np.hanning(len(lift)), np.linspace(-1, 1, len(lift))
    means = float(np.average(lift, weights=window)), float(np.average(drag, weights=window))
    swing = lift - np.polyval(np.polyfit(time, lift, 2, w=window**0.5), time)
    if np.ptp(swing) / 2 < STEADY_AMPLITUDE:
        return ForceStatistics(*means, float(np.ptp(swing) / 2), None)
    padded = 256 * len(lift)
    strouhal = np.fft.rfftfreq(padded, interval)[np.abs(np.fft.rfft(swing * window, padded)).argmax()]
    # Averaging over an interval shrinks an oscillation by this factor.
    return ForceStatistics(*means, float(np.ptp(lift) / 2 / np.sinc(strouhal * interval)), float(strouhal))
