"""The quickest ways to reach the handlers. A file overrides these where it needs another workflow."""

import pytest

from support.clocked import started
from support.memory_store import Store


@pytest.fixture
def send(project):
    with started(project) as send:
        yield send


@pytest.fixture
def store():
    with Store() as store:
        yield store
