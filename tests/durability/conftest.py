"""The fixture of the tests that cut a write to several files short."""

import pytest

from waypost.protocol.messages.shipyard import Update, WriteState


@pytest.fixture
def yard(direct):
    """A `.shipyard` folder after its first write."""
    (direct.root / ".shipyard").mkdir()
    with direct.client() as client:
        client.call(WriteState(format="json", update=Update(phase="1", position="first")))
    return direct.root / ".shipyard"
