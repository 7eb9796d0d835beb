"""Bayesian optimization by ask and tell, and the design of airfoil sections with it.

Example:
    search = shape.init(key, lower=[-1, -1], upper=[1, 1])
    for _ in range(20):
        points = shape.ask(search)
        search = shape.tell(search, points, -(points**2).sum(axis=1))
    point, value = search.best
"""

from afcjax.shape.assessing import OBJECTIVES, assess
from afcjax.shape.search import MAX_POINTS, Search, ask, init, load, predict, predicted_best, save, tell
from afcjax.shape.sections import SectionSpace, around

__all__ = [
    "MAX_POINTS",
    "OBJECTIVES",
    "Search",
    "SectionSpace",
    "around",
    "ask",
    "assess",
    "init",
    "load",
    "predict",
    "predicted_best",
    "save",
    "tell",
]
