import pytest

from support.clocked import started
from waypost.protocol.errors import UsageError
from waypost.protocol.messages.error import ListErrors, LogError, ResolveErrors
from waypost.protocol.messages.workflow import Start

TRACEBACK = (
    'Traceback (most recent call last):\n  File "app.py", line 3, in <module>\n    import yaml\n'
    "ModuleNotFoundError: No module named 'yaml'\n"
)


@pytest.fixture
def send(project):
    with started(project, scope="research-only") as send:
        yield send


def test_a_logged_error_is_classified_and_keeps_its_context(send):
    send(LogError, message=TRACEBACK, context={"TRY": [1]}, retry_count=2)
    (error,) = send(ListErrors).errors
    assert (error.category, error.type, error.location) == ("permanent", "import_error", "app.py:3")
    assert (error.context, error.retry_count, error.state) == ({"TRY": [1]}, 2, "initialize")
    assert error.headline == "ModuleNotFoundError: No module named 'yaml'"


def test_both_ends_of_long_output_are_kept(send):
    message = send(LogError, message="first\n" + "progress\n" * 100_000 + "last").message
    assert (message[:5], message[-4:], len(message) < 11_000) == ("first", "last", True)


@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ({}, [1, 2, 3]),
        ({"resolved": False}, [1, 3]),
        ({"resolved": True}, [2]),
        ({"category": "fatal"}, [1]),
        ({"type": "agent_error"}, [3]),
        ({"phase": "api"}, [2, 3]),
        ({"source": "curl"}, [2]),
        ({"within_s": 50}, [2, 3]),
        ({"limit": 1}, [3]),
        ({"limit": 0}, []),
        ({"limit": 5, "phase": "api", "resolved": False}, [3]),
    ],
)
def test_each_filter_narrows_the_list(send, filters, ids):
    send(LogError, message="No space left on device")
    send.now += 100
    send(LogError, message="connection timed out", phase="api", source="curl", recovered=True)
    send(LogError, message="no report", type="agent_error", phase="api")
    assert [error.id for error in send(ListErrors, **filters).errors] == ids


def test_errors_of_other_workflows_are_listed_only_for_the_project(send):
    send(Start, kind="build", id="theirs", owner="other")
    send(LogError, message="broken", owner="other")
    assert send(ListErrors).errors == []
    assert [error.workflow for error in send(ListErrors, project=True).errors] == ["theirs"]


def test_resolving_one_error_leaves_another_of_the_same_instant(send):
    first, second = send(LogError, message="broken"), send(LogError, message="broken")
    send(ResolveErrors, ids=[first.id])
    assert send(ListErrors, resolved=False).errors == [second]


def test_an_unknown_id_resolves_nothing(send):
    send(LogError, message="broken")
    with pytest.raises(UsageError, match="no error 9"):
        send(ResolveErrors, ids=[1, 9])
    assert send(ListErrors, resolved=True).errors == []


def test_no_error_is_lost_while_others_are_resolved(served):
    served.ok("start", "build")
    served.together('waypost error resolve "$(waypost error log broken)"', [{}] * 8)
    assert [error["id"] for error in served.json("error", "list", "--resolved")["errors"]] == list(
        range(1, 9)
    )


def test_output_that_is_not_utf_8_is_logged_and_listed_as_one_harmless_line(served):
    served.ok("start", "build")
    served.ok("error", "log", stdin=b"caf\xe9 \x1b]0;title\x07 broke")
    assert served.ok("error", "list").split("\t")[-1] == "caf\ufffd \\x1b]0;title\\x07 broke"


def test_an_argument_that_is_not_utf_8_is_still_classified(served):
    assert served.ok("error", "classify", b"caf\xe9: connection timed out").startswith("transient\t")


def test_classifying_needs_no_workflow_and_leaves_nothing_behind(project):
    verdict = project.ok("error", "classify", stdin=TRACEBACK)
    assert verdict.split("\t")[:3] == ["permanent", "import_error", "app.py:3"]
    assert not (project.root / ".waypost").exists()
