import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        reason = f"the public data sets are not in {folder}"
        # A silent skip in CI would hide that the real-data tests never ran.
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return folder
