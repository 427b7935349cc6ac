"""Masking the credentials in a tool's output or a command line, before it is stored.

Whoever stores such text masks what has the shape of a credential. The values of secret variables are known
only in the caller's process, so they are masked there. The launcher imports this module, so `re` loads late.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any

MASK = "***"
_LEAST_CHARS = 6  # Shorter values are switches, such as "false", which would mask ordinary words.
_SECRET_WORDS = ("TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "CREDENTIALS")
_SECRET_LAST_WORDS = ("KEY", "PASS", "PWD", "PAT", "AUTH", "AUTHORIZATION", "COOKIE", "CREDENTIAL", "JWT")
_PLAIN_LAST_WORDS = ("FILE", "PATH", "DIR", "URL", "NAME", "ID", "TYPE", "HELPER")

_NAMED = r"(?:passw(?:or)?d|passphrase|secret|token|(?:api|access|account|private|secret)[_-]?key|_auth)"
_QUOTE = r"""\\*+["']"""
_TOKENS = (
    r"(?:gh[pousr]|github_pat|npm|hf|gsk|lin_api|dckr_pat|dop_v1|whsec|[sr]k_(?:live|test))_"
    r"(?=[a-z_]{0,40}[A-Z\d])[\w-]{20,}",  # The look-ahead spares names such as npm_config_registry.
    r"(?:sk|xai|glpat|glrt|pypi|xox[a-z]|xapp|GOCSPX)-(?=[a-z-]{0,40}[A-Z\d])[\w-]{20,}",
    r"(?:AKIA|ASIA)[A-Z\d]{16}",
    r"(?:AIza|ya29\.|hv[sb]\.|SG\.)[\w-]{20}[\w.-]*",
    r"eyJ[\w-]{10}[\w.-]*",  # A JSON web token, or any JSON object in base 64.
)
_NAMED_WORDS = "passw passphrase secret token _auth apikey accesskey accountkey privatekey _key -key"
_TOKEN_WORDS = (
    "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ npm_ hf_ gsk_ lin_api_ dckr_pat_ dop_v1_ whsec_ k_live_ k_test_ "
    "sk- xai- glpat- glrt- pypi- xox xapp- gocspx- akia asia aiza ya29. hvs. hvb. sg. eyj"
)
# Compiling the patterns takes longer than the rest of a step. So each comes with words in lower case, one of
# which is in all that it matches, and it is tried only on a text that has one.
# Each pattern keeps its first group and masks the rest. To keep the time linear, a pattern that can still
# fail after a long run of characters stops at the next place where it could begin.
_SHAPES = (
    ("-----begin", r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----)(?s:.*?)(?=-----END|\Z)"),
    # The password in a URL.
    ("://", r"""(://[^\s/:\["]*+:)(?!\d++/)(?:[^\s":]|:(?!//))+(?=@(?!sha256:))"""),
    ("://", r"(://)[\w%-]{20,}+(?=(?::\*\*\*|:)?@)"),  # A token in the place of a URL's user.
    ("hooks.slack /webhooks/", r"(hooks\.slack\.com/\w{1,20}/|/api/webhooks/)[\w/-]{20,}"),
    (
        "authorization cookie",
        rf"(?i)((?:authorization|cookie)(?:{_QUOTE})?[:=] *+(?:\[|b(?=['\"]))?(?:{_QUOTE})?"
        r"""(?:(?:basic|bearer|token) )?)[^\r\n"'\\]+""",
    ),
    ("bearer", r"(?i)(bearer )(?=[a-z]{0,40}[\d_.=-][\w=])[\w.~+/=-]{12,}"),
    (_NAMED_WORDS, rf"""(?i)({_NAMED}(?:{_QUOTE} ?[:=]| ?=|:) ?{_QUOTE})[^\r\n"'\\]+"""),
    (
        f"{_NAMED_WORDS} key= sig= signature=",
        rf"""(?i)({_NAMED}=|[?&](?:key|sig|[a-z-]{{0,10}}signature)=)[^\s&"'\\]+""",
    ),
    # After a space, a plain word is more often prose: "invalid token: expired".
    (_NAMED_WORDS, rf"""(?i)({_NAMED}(?::| =) )(?=[a-z]{{0,40}}[\d_+/=-])[^\s"'\\]{{8,}}"""),
    (_NAMED_WORDS, rf"""(?i)(--[a-z-]{{0,20}}{_NAMED} (?:{_QUOTE})?)(?!-)[^\s"'\\]+"""),
    ("-u", r"""((?:\s-u|--user)[ =]["']?[\w.@-]{1,100}:)(?!\d++\s)[^\s"'\\]+"""),
    # A token may also follow a colour code.
    (_TOKEN_WORDS, rf"((?<![A-Za-z\d])|(?<=[\d\[]m)|(?<=\\n))(?:{'|'.join(_TOKENS)})"),
)


def _is_secret(name: str) -> bool:
    words = name.upper().replace("-", "_").split("_")
    if words in (["PWD"], ["KEY"]) or words[-1] in _PLAIN_LAST_WORDS:
        return False
    return words[-1] in _SECRET_LAST_WORDS or any(word.endswith(_SECRET_WORDS) for word in words)


def secret_values(env: "Mapping[str, str]") -> list[str]:
    """Each line of each variable with a secret's name, as it is and as JSON quotes it, longest first."""
    lines = {line.strip() for name in env if _is_secret(name) for line in env[name].splitlines()}
    lines |= {line.replace("\\", "\\\\").replace('"', '\\"') for line in lines}
    return sorted((line for line in lines if len(line) >= _LEAST_CHARS), key=len, reverse=True)


def mask(text: str, secrets: "Iterable[str]" = ()) -> str:
    """The text without these secrets, and without whatever has the shape of a credential."""
    text = _without(secrets, text)
    # Unlike `casefold`, `re` takes the two Turkish forms of "i" for that letter.
    folded = text.replace("\u0130", "i").replace("\u0131", "i").casefold()
    for words, shape in _SHAPES:
        if any(word in folded for word in words.split()):
            import re

            text = re.sub(shape, rf"\1{MASK}", text)
    return text


def mask_values(value: "Any", env: "Mapping[str, str]") -> "Any":
    """A JSON value without the values of the secret variables."""
    secrets = secret_values(env)
    return _map_strings(value, lambda text, _: _without(secrets, text))


def mask_json(value: "Any") -> "Any":
    """A JSON value without the shapes of credentials, and without the strings that have a secret's name."""
    return _map_strings(value, lambda text, name: MASK if text and _is_secret(name) else mask(text))


def _without(secrets: "Iterable[str]", text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


def _map_strings(value: "Any", change: "Callable[[str, str], str]", name: str = "") -> "Any":
    if isinstance(value, dict):
        return {key: _map_strings(each, change, str(key)) for key, each in value.items()}
    if isinstance(value, list):
        return [_map_strings(each, change, name) for each in value]
    return change(value, name) if isinstance(value, str) else value
