"""Joins the segments of an outline, which a file may list in any order and direction."""

import numpy as np

MAX_SEGMENTS = 1000
_SHARED_END = 1e-4  # chords


def chained(points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Indices that put the segments end to end. `starts` holds the first index of each segment after the first."""
    if len(starts) >= MAX_SEGMENTS:
        raise ValueError(f"there are more than {MAX_SEGMENTS:,} segments")
    segments = np.split(np.arange(len(points)), starts)
    ends = points[[[segment[0], segment[-1]] for segment in segments]]
    chain = [segments[0]]
    is_used = np.arange(len(segments)) == 0
    while not is_used.all():
        # The chain grows at whichever end has the closer neighbour, so an open trailing edge is never bridged early.
        tips = points[[chain[-1][-1], chain[0][0]]]
        distances = np.where(is_used[:, None], np.inf, abs(ends - tips[:, None, None]))
        at_start, nearest, end = np.unravel_index(distances.argmin(), distances.shape)
        segment = segments[nearest] if end == at_start else segments[nearest][::-1]
        chain.insert(0 if at_start else len(chain), segment)
        is_used[nearest] = True
    # With the widest gap at the ends, a missing segment shows as an outline that is not closed.
    gaps = [abs(points[segment[0]] - points[chain[index - 1][-1]]) for index, segment in enumerate(chain)]
    widest = int(np.argmax(gaps))
    return np.concatenate(chain[widest:] + chain[:widest])


def meet_end_to_end(points: np.ndarray, starts: np.ndarray) -> bool:
    """Whether these parts are three or more segments that share their ends, and not one list with stray breaks."""
    edges = np.concatenate([[0], starts, [len(points)]])
    if not 2 <= len(starts) < MAX_SEGMENTS or np.diff(edges).min() < 2:
        return False
    ends = points[np.append(edges[:-1], edges[1:] - 1)]
    is_shared = (abs(ends[:, None] - ends[None]) <= _SHARED_END * abs(points - points[0]).max()).sum(axis=1) > 1
    # An open trailing edge leaves two ends free.
    return bool(np.count_nonzero(~is_shared) <= 2)
