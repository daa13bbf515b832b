import pytest

from geomoe.embedding import selection
from geomoe.embedding.selection import Steps


@pytest.fixture
def short_fits(monkeypatch):
    """Shorten every fit, for tests that do not depend on a fit's quality."""
    monkeypatch.setattr(selection, "TRIAL_STEPS", {"distance": Steps(40), "ranking": Steps(20, 20)})
    monkeypatch.setattr(
        selection, "FULL_STEPS", {"distance": Steps(500), "ranking": Steps(100, 200)}
    )
