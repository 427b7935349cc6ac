"""Credentials in captured output never reach a file. Every credential here is made up."""

import json
import re
from pathlib import Path
from random import Random

import pytest

from waypost.protocol.formats.credentials import _SHAPES, mask, mask_json, secret_values
from waypost.protocol.messages.error import LogError

BODY = "Zq7" * 12
OWN = "plain words of mine"  # It has no shape: only its variable's name gives it away.
OUTPUT = f"https://me:{BODY}@db.example.com: Connection refused for {OWN}"
MASKED = "https://me:***@db.example.com: Connection refused for ***"


@pytest.mark.parametrize(
    "template",
    [
        "fatal: unable to access 'https://me:%s@example.com/r.git/'",
        "redis://:%s@cache:6379/0",
        "https://me@example.com:%s@example.com/simple",
        "https://%s@example.com/r.git",
        "> Authorization: Bearer %s\r\n> Accept: */*",
        "{'Proxy-Authorization': 'Basic %s', 'Host': 'a'}",
        r"{\"x-api-key\":\"%s\"}",
        "x-api-key: %s",
        "Set-Cookie: %s",
        "GET /v1/models?key=%s&page=2",
        "GET /o?X-Amz-Signature=%s failed",
        "+ DB_PASSWORD=%s psql",
        "export API_TOKEN='%s'",
        "aws_secret_access_key = %s",
        "+ deploy --auth-token %s --force",
        "+ curl -u me:%s example.com",
        "-----BEGIN RSA PRIVATE KEY-----%s-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_credential_is_masked_and_what_surrounds_it_stays(template):
    assert mask(template % BODY) == template % "***"


@pytest.mark.parametrize("password", ["p@ss", "a/b+c", "a:b", "1234"])
def test_a_password_in_a_url_may_have_any_characters(password):
    assert mask(f"pg://me:{password}@db/x") == "pg://me:***@db/x"


@pytest.mark.parametrize("prefix", ["ghp_", "github_pat_", "sk-ant-api03-", "xoxb-", "glpat-", "AIza", "eyJ"])
@pytest.mark.parametrize("before", ["key ", "\x1b[31m", "\\n"])
def test_a_well_known_token_is_masked_wherever_it_stands(prefix, before):
    assert mask(f"{before}{prefix}{BODY} is wrong") == f"{before}*** is wrong"


@pytest.mark.parametrize(
    "text",
    [
        "http://localhost:8080/@scope/name",
        "ssh://git@example.com:22/r.git",
        "SyntaxError: Unexpected token: identifier",
        "invalid token: expired",
        "max_tokens=4096",
        "npm_config_fetch_retry_maxtimeout",
        "task-0123456789abcdef0123456789 failed at 0123456789abcdef0123456789abcdef01234567",
        "docker login --password-stdin example.com",
        "docker run -u 1000:1000 image",
    ],
)
def test_ordinary_output_stays(text):
    assert mask(text) == text


BEFORE = ["", " ", "--", "?", "&", "x", "\x1b[31m"]
STARTS = [
    *(f"{name}{gap}key" for name in ("api", "access", "account", "private") for gap in ("", "_", "-")),
    *("passwd", "password", "passphrase", "secret", "token", "_auth", "key", "sig", "signature"),
    *("authorization", "cookie", "bearer", "-u me", "--user me", "a://me", "a://"),
    *("hooks.slack.com/services/", "/api/webhooks/", "-----BEGIN PRIVATE KEY-----"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "npm_", "hf_", "gsk_", "lin_api_", "dckr_pat_"),
    *("dop_v1_", "whsec_", "sk_live_", "rk_test_", "sk-", "xai-", "glpat-", "glrt-", "pypi-", "xoxb-"),
    *("xapp-", "GOCSPX-", "AKIA", "ASIA", "AIza", "ya29.", "hvs.", "hvb.", "SG.", "eyJ"),
]
JOINTS = ["", "", " ", "=", ":", ": ", '="']


def test_skipping_patterns_changes_no_result():
    choice, matched = Random(0).choice, set()
    for start in STARTS * 150:
        spelled = choice([start, start, start.upper(), start.title()])
        expected = text = f"{choice(BEFORE)}{spelled}{choice(JOINTS)}{BODY.upper()}{choice(['', '@db'])}"
        for _, shape in _SHAPES:
            expected, count = re.subn(shape, r"\1***", expected)
            matched |= {shape} if count else set()
        assert mask(text) == expected
    assert len(matched) == len(_SHAPES)  # A new pattern needs its beginning in STARTS.


@pytest.mark.parametrize("name", ["PA\u017f\u017fWORD", "to\u212aen", "ap\u0131_key", "AUTHOR\u0130ZATION"])
def test_every_letter_that_re_takes_for_an_ascii_one_counts(name):
    assert mask(f"{name}={BODY}") == f"{name}=***"


def test_a_step_that_prints_ordinary_text_does_not_load_re(served):
    (served.root / "in").touch()
    step = ("step", "build", "--input", "in", "--", "echo", "3 files built")
    done = served.run(*step, PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "waypost.protocol.formats.credentials" in loaded and "re" not in loaded


def test_secret_variables_are_known_by_their_names():
    secret = ["GH_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY", "MYSQL_PWD", "db_pass"]
    plain = ["PWD", "OLDPWD", "SSH_AUTH_SOCK", "TOKEN_FILE", "MAX_TOKENS", "GIT_AUTHOR_NAME", "KEYMAP"]
    env = {name: f"of {name}" for name in secret + plain} | {
        "USE_TOKEN": "false",
        "TLS_KEY": "line 1\nline 2",
    }
    assert set(secret_values(env)) == {f"of {name}" for name in secret} | {"line 1", "line 2"}


def test_a_field_with_a_secret_name_is_masked_whole():
    given = {"key": "TOPIC", "more": [{"api-key": "abc", "tries": 2}]}
    assert mask_json(given) == {"key": "TOPIC", "more": [{"api-key": "***", "tries": 2}]}


@pytest.mark.parametrize(
    "unit", ["://a:", "a://", "token", "token: a", "sk-", "\\", "eyJ ", "--a", "bearer a"]
)
def test_a_long_run_of_near_misses_is_got_through(unit):
    """A pattern that took quadratic time would need minutes."""
    assert mask(unit * (2**18 // len(unit)) + f" ghp_{BODY}").endswith(" ***")


def leaks(project):
    files = (path for top in (project.root, Path.home()) for path in top.rglob("*") if path.is_file())
    return [path for path in files if any(each.encode() in path.read_bytes() for each in (BODY, OWN))]


ROUTES = {
    "retry": """waypost retry --attempts 1 -- sh -c 'echo "$0"; false' "$1" """,
    "argument": 'waypost error log "$1" --context "COMMAND=$1" --source "$1"',
    "input": 'echo "$1" | waypost error log',
    "phase": 'waypost phase add a && waypost phase start a && waypost phase fail a --error "$1"',
    "library": r'waypost claude-lib log_command_error /k work "$1" x "$1" trap "{\"command\":\"$1\"}"',
}


@pytest.mark.parametrize("prelude", ["", "source waypost.sh; waypost list"])
def test_no_route_stores_a_credential(either, prelude):
    either.ok("start", "k", "--id", "work")
    either.shell("\n".join([prelude, 'export MY_TOKEN="$2"', *ROUTES.values()]), OUTPUT, OWN)
    logged = either.json("error", "list")["errors"]
    assert [each["message"] for each in logged] == [MASKED] * len(ROUTES)
    log = either.root / ".claude/data/logs/errors.jsonl"
    assert json.loads(log.read_text())["context"]["command"] == MASKED
    assert leaks(either) == []


def test_the_python_api_masks_its_own_variables(client, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", OWN)
    client.start("k")
    assert client.call(LogError(OUTPUT)).message == MASKED


def test_a_credential_is_masked_before_a_long_message_is_cut(client):
    client.start("k")
    assert "Zq7" not in client.call(LogError(f"{'x' * 4980} a://me:{BODY}@db {'y' * 300_000}")).message
