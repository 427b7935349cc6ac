"""The fixture of the tests of the `.claude` libraries."""

import pytest

from support.claude_libraries import Commands


@pytest.fixture
def commands(project):
    return Commands(project)
