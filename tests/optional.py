"""Programs that are no dependency. A test skips without one, or fails if AFCJAX_REQUIRE_OPTIONAL is set, as in CI."""

import importlib
import importlib.metadata
import importlib.util
import os

import pytest


def missing(reason):
    if "AFCJAX_REQUIRE_OPTIONAL" in os.environ:
        pytest.fail(reason)
    pytest.skip(reason)


def imported(name, least_major=0):
    if importlib.util.find_spec(name) is None:
        missing(f"{name} is not installed")
    if int(importlib.metadata.version(name).partition(".")[0]) < least_major:
        missing(f"{name} {least_major}.0 or later is needed")
    return importlib.import_module(name)
