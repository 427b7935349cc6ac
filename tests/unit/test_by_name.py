"""The wrappers' stand-ins for messages."""

from waypost.client import by_name
from waypost.protocol.request import message_for


def test_each_stand_in_has_the_method_of_the_message_that_mypy_takes_it_for():
    names = [name for name in vars(by_name) if name[0].isupper() and not name.isupper()]
    names.remove("CheckedFiles")
    assert "RecordCheck" in names
    assert [message_for(getattr(by_name, name)().method).__name__ for name in names] == names
