import tomllib
from pathlib import Path

import pytest

from waypost.protocol.formats.classify import cause_line, classify

FAILURES = tomllib.loads((Path(__file__).parents[1] / "fixtures/failures.toml").read_text("utf-8"))


@pytest.mark.parametrize("name", FAILURES)
def test_real_output_gets_its_verdict(name):
    failure = FAILURES[name]
    verdict = classify(failure["output"])
    expected = (failure["category"], failure["type"], failure.get("location"))
    assert (verdict.category, verdict.type, verdict.location) == expected


def test_line_ends_colour_and_a_bom_change_no_verdict():
    for failure in FAILURES.values():
        lines = failure["output"].splitlines()
        dressed = "\ufeff" + "".join(f"\x1b[1;31m{line}\x1b[0m\r\n\r\n" for line in lines)
        assert classify(dressed) == classify(failure["output"])


@pytest.mark.parametrize(
    ("message", "category", "type_"),
    [
        ("connection timed out", "transient", "timeout"),
        ("No space left on device", "fatal", "disk_full"),
        ("ModuleNotFoundError", "permanent", "import_error"),
        ("blocked", "permanent", "unknown"),
        ("the door is unlocked", "permanent", "unknown"),
        ("busybox: applet missing", "permanent", "unknown"),
        ("cannot parse timeout.c", "permanent", "unknown"),
        ("processed 503 records, 429 bad", "permanent", "unknown"),
        ("", "permanent", "unknown"),
        ("Database locked", "transient", "busy"),
        ("Server busy, TRY AGAIN", "transient", "busy"),
        ("Operation timeout", "transient", "timeout"),
        ("context deadline exceeded", "transient", "timeout"),
        ("Could not resolve host: example.com", "transient", "network"),
        ("Out of disk space", "fatal", "disk_full"),
        ("Permission denied", "fatal", "permission"),
        ("File is corrupted", "fatal", "corruption"),
        ("read: Input/output error", "fatal", "corruption"),
        ("No such file or directory", "fatal", "file_not_found"),
        ("cannot find the configuration", "permanent", "file_not_found"),
        ("expected a number, got a string", "permanent", "syntax"),
        ("3 tests failed", "permanent", "test_failure"),
        ("attempt to index a nil value", "permanent", "null_error"),
    ],
)
def test_a_short_message_gets_its_verdict(message, category, type_):
    verdict = classify(message)
    assert (verdict.category, verdict.type) == (category, type_)


SERVICES = {
    ("transient", "busy"): [
        'API Error: 529 {"error":{"type":"overloaded_error","message":"x"}}',
        "fatal: Unable to create '/p/.git/index.lock': File exists.",
        "error: cannot lock ref 'refs/heads/a': is at 1a2b but expected 3c4d",
        "Error: Error acquiring the state lock",
        "Error: UPGRADE FAILED: another operation (upgrade) is in progress",
        "Waiting for cache lock: held by process 7",
        "The database instance is currently being modified",
        "Error: max retries exceeded",
    ],
    ("transient", "rate_limit"): [
        "You have hit your usage limit. Purchase more credits or try again at 4:10 PM.",
        "5-hour limit reached, resets 9pm",
        "gh: API rate limit exceeded for user 7 (HTTP 403)",
        '"code": 429,\n"message": "You exceeded your current quota",\n"status": "RESOURCE_EXHAUSTED"',
        "An error occurred (ThrottlingException) when calling the ListThings operation",
        "toomanyrequests: slow down",
    ],
    ("transient", "network"): [
        'the operation ended with Code="InternalServerError"',
        "Error: Kubernetes cluster unreachable",
        "batch response: Server error: https://git.example.com/a",
        "An existing connection was forcibly closed by the remote host",
        "error decoding response body",
        "java.net.UnknownHostException: repo.example.com",
        "rpc error: code = Unavailable desc = transport is closing",
        'Error response from daemon: Get "https://registry.example.com/v2/": EOF',
        "dial tcp: lookup proxy.example.com: no such host",
        "stream disconnected before completion",
        'API Error: 500 {"error":{"type":"api_error"}}',
        "sdk.APIConnectionError: Connection error.",
        "TypeError: fetch failed",
        "push: write tcp 10.0.0.1:5->10.0.0.2:443: write: broken pipe",
    ],
    ("fatal", "billing"): [
        "RateLimitError: Error code: 429 - {'error': {'type': 'insufficient_quota'}}",
        '"code": "insufficient_quota"\nRequest failed with status code 429',
        'API Error: 400 {"type":"invalid_request_error","message":"The credit balance is too low"}',
        'pods "web" is forbidden: exceeded quota: team',
    ],
    ("fatal", "permission"): [
        "The OAuth token has expired. Try again after you renew it.",
        "An error occurred (ExpiredToken) when calling the GetObject operation",
        "To go on, please run: gh auth login",
        "GraphQL: Resource not accessible by integration",
        "Unable to locate credentials",
        "npm error code E401",
    ],
    ("permanent", "too_large"): [
        "stream disconnected: the input exceeds the context window. Shorten it and try again.",
        "Error code: 400 - {'error': {'code': 'context_length_exceeded'}}",
        "Prompt is too long",
    ],
    ("permanent", "usage"): ["An error occurred (400): extra fields are not permitted"],
    ("permanent", "not_found"): ["manifest unknown", "E: Unable to locate package nope"],
    ("permanent", "protocol"): ["Unable to connect to the server: x509: unknown authority"],
    ("permanent", "syntax"): ["bash: line 3: unexpected EOF while looking for matching `)'"],
    ("permanent", "unknown"): ["the call is ambiguous for the overloaded function", "lint error: E402"],
}


@pytest.mark.parametrize(("expected", "output"), [(key, each) for key in SERVICES for each in SERVICES[key]])
def test_a_services_error_gets_its_verdict(expected, output):
    verdict = classify(output)
    assert (verdict.category, verdict.type) == expected


def test_an_error_that_the_script_survived_does_not_decide():
    output = "rm: cannot remove 'old': No such file or directory\ncurl: (56) Connection reset"
    assert classify(output).category == "transient"


def test_a_full_disk_outweighs_what_follows_from_it():
    assert classify("write: No space left on device\nConnection reset by peer").type == "disk_full"


def test_an_address_is_not_a_location():
    assert classify("connect to db.example.com:5432 (10.0.0.1:5432) failed").location is None


def test_both_ends_of_a_long_log_are_read():
    progress = "compiling\n" * 100_000
    assert classify(f"a.c:1:2: error: bad\n{progress}").location == "a.c:1"
    assert classify(f"{progress}Connection refused").type == "network"


def test_the_cause_line_need_not_be_the_last():
    assert cause_line(FAILURES["gcc-header"]["output"]).startswith("main.c:1:10: fatal error")
