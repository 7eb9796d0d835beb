import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def airfoil_folder():
    """Public coordinate files with their index.csv, which are not part of this repository."""
    if "AFCJAX_AIRFOILS" not in os.environ:
        pytest.skip("set AFCJAX_AIRFOILS to a folder of coordinate files with an index.csv")
    return Path(os.environ["AFCJAX_AIRFOILS"])
