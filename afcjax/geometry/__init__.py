"""Airfoil sections: coordinate files, NACA names, CST weights and the conformal map of their exterior."""

from afcjax.geometry.airfoil import Airfoil, from_coordinates
from afcjax.geometry.class_shape import CstWeights, cst, fit_cst, vary
from afcjax.geometry.closing import closed_outline
from afcjax.geometry.conformal import ConformalMap, conformal_map
from afcjax.geometry.files import load, save
from afcjax.geometry.naca_series import naca, naca4

__all__ = [
    "Airfoil",
    "ConformalMap",
    "CstWeights",
    "closed_outline",
    "conformal_map",
    "cst",
    "fit_cst",
    "from_coordinates",
    "load",
    "naca",
    "naca4",
    "save",
    "vary",
]
