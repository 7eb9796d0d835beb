"""Coordinate files from public collections, against the measurements in their index."""

import csv

import numpy as np
import pytest

from afcjax import geometry

REFUSED = {"s1221.dat": "several sections", "naca1.dat": "not closed", "naca4412.dat": "line 38.*far from"}


def test_files_have_their_measured_shape_and_map(airfoil_folder):
    index = csv.DictReader((airfoil_folder / "index.csv").read_text().splitlines())
    entries = [entry for entry in index if entry["name"] not in REFUSED]
    assert entries
    for entry in entries:
        foil = geometry.load(airfoil_folder / entry["name"])
        assert foil.thickness == pytest.approx(float(entry["thickness_chordline"]), abs=5e-4), entry["name"]
        assert foil.camber == pytest.approx(float(entry["camber_chordline"]), abs=2e-3), entry["name"]
        assert geometry.conformal_map(foil).error < 2e-4, entry["name"]


@pytest.mark.parametrize("name", REFUSED)
def test_files_that_are_not_one_airfoil(name, airfoil_folder):
    with pytest.raises(ValueError, match=REFUSED[name]):
        geometry.load(airfoil_folder / name)


@pytest.mark.parametrize("name", ["clarky_Lednicer.dat", "clarky-il.csv"])
def test_clark_y_is_one_shape_in_every_format(name, airfoil_folder):
    selig, other = (geometry.load(airfoil_folder / file) for file in ("clarky.dat", name))
    assert other.name == selig.name
    np.testing.assert_allclose(other.coordinates, selig.coordinates, atol=2e-5)
