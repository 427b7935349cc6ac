"""`workflow_ID.sh`: shell assignments, read without a shell and written so that sourcing runs nothing.

Nothing is expanded. The libraries wrote `$HOME` and `$(...)` unescaped, but what they were given was text.
"""

import codecs
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import msgspec

from waypost.protocol.formats.shell import exports, steers_shell
from waypost.protocol.formats.text import bare

FOLDER = ".claude/tmp"
Value = str | list[str] | None  # A list is a bash array, and None is `unset`.

_NAME = rb"[A-Za-z_][A-Za-z0-9_]{0,127}+"
_PIECE = rb""""(?:[^"\\]++|\\.)*+"|'[^']*+'|\$'(?:[^'\\]++|\\.)*+'|\\.|(?:[^\s"'\\;&|<>()$]|\$(?!'))++"""
_WORD = rb"(?:%b)*+" % _PIECE
_END = rb"[ \t]*+(?:(?<![^ \t\n;])\#[^\n]*+)?\r?(?:\n|\Z)"
_KEYWORD = rb"(?:(?:export|(?:declare|typeset)(?:[ \t]+-[-gxa]+)*)[ \t]+)?"

_plain = re.compile(
    rb'export (%b)="((?:[^"\\$`\0\r\x80-\xff]++)?)"\n|#[^\n\0]*+\n' % _NAME
).match  # It reads nearly every line, at a fifth of the cost of the full parser.
_end = re.compile(_END).match
_between = re.compile(rb"[ \t]*;|[ \t]").match
_unset = re.compile(rb"[ \t]*unset[ \t]+(%b)" % _NAME).match
_assignment = re.compile(rb"[ \t]*%b(%b)=" % (_KEYWORD, _NAME)).match
_word = re.compile(_WORD, re.DOTALL).match
_pieces = re.compile(_PIECE, re.DOTALL).findall
_array = re.compile(rb"\(((?:\s++|\#[^\n]*+|(?:%b)++)*+)\)" % _PIECE, re.DOTALL).match
_items = re.compile(rb"\#[^\n]*+|((?:%b)++)" % _PIECE, re.DOTALL).findall
# Some releases of the libraries put JSON between double quotes without escaping its own.
_bare_json = re.compile(rb'"([\[{](?:[^"\\]++|"(?:[^"\\\n]++|\\.)*+")*+)"(?=[ \t]*\r?(?:\n|\Z))').match
_ESCAPE_IN_QUOTES = rb'\\([\\"$`])|\\\n'
_ESCAPE_IN_ANSI = rb"\\(?:x[0-9a-fA-F]{1,2}|[0-7]{1,3}|.)"


class Line(msgspec.Struct):
    """The bytes from `start` to `end`, which may be several lines of text.

    It is `safe` when sourcing it gives exactly `values` and does nothing else. With no values, it could not
    be read; it is then `open` if it begins a quote or an array that the file does not close.
    """

    start: int
    end: int
    values: dict[str, Value]
    safe: bool = True
    open: bool = False


def path_of(workflow_id: str) -> str:
    return f"{FOLDER}/workflow_{workflow_id}.sh"


def id_in(file_name: str) -> str | None:
    found = re.fullmatch(r"workflow_(.+)\.sh", file_name)
    return found[1] if found else None


def kind_of(workflow_id: str) -> str:
    """`lean_plan` for `lean_plan_1765000000`. An id that is only a number has the kind `workflow`."""
    found = re.match(r"(.+?)_\d+(?:_|$)|(.+)_", workflow_id)
    return found[1] or found[2] if found else "workflow" if workflow_id.isdigit() else workflow_id


def lines(content: bytes) -> Iterator[Line]:
    """Every line that is neither blank nor a comment."""
    crlf = content[: content.find(b"\n") + 1].endswith(b"\r\n")
    start = 0
    while start < len(content):
        if found := _plain(content, start):
            if found[1]:
                name = found[1].decode()
                yield Line(start, found.end(), {name: found[2].decode()}, not steers_shell(name))
            start = found.end()
            continue
        at = start + (len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8, start) else 0)
        if found := _end(content, at):
            start = found.end()
            continue
        try:
            line = _statements(content, at, crlf) or _unquoted_line(content, at)
        except ValueError:  # Not UTF-8.
            line = Line(at, _line_end(content, at), {}, safe=False)
        text = content[start : line.end]
        if b"\0" in text:  # A power cut can leave NUL bytes in a file.
            line.values = {}
        if at != start or b"\0" in text or b"\r" in text or any(map(steers_shell, line.values)):
            line.safe = False
        line.start, start = start, line.end
        yield line


def values_of(found: Collection[Line]) -> dict[str, str | list[str]]:
    """What is set once these lines have been read: the last record of a key wins."""
    values: dict[str, Value] = {}
    for line in found:
        values |= line.values
    return {name: value for name, value in values.items() if value is not None}


def _line_end(content: bytes, at: int) -> int:
    return content.find(b"\n", at) + 1 or len(content)


def _statements(content: bytes, at: int, crlf: bool) -> Line | None:
    """A line of assignments and `unset`s that a shell would accept."""
    line = Line(at, at, {})
    while True:
        if found := _unset(content, at):
            line.values[found[1].decode()], at = None, found.end()
        elif (found := _assignment(content, at)) and (read := _value(content, found.end(), crlf)):
            line.values[found[1].decode()], at, safe = read
            line.safe &= safe
        else:
            return None
        between = _between(content, at)
        if end := _end(content, at) or (between and _end(content, between.end())):
            line.end = end.end()
            return line
        if between is None:
            return None
        at = between.end()


def _value(content: bytes, at: int, crlf: bool) -> tuple[Value, int, bool] | None:
    """The value, where it ends, and whether a shell would read the same."""
    if found := _array(content, at):
        items = [_text(word, crlf) for word in _items(found[1]) if word]
        return [text for text, _ in items], found.end(), all(safe for _, safe in items)
    if (found := _bare_json(content, at)) and b'"' in found[1] and _is_json(found[1]):
        return found[1].replace(b"\r\n", b"\n").decode(), found.end(), False
    found = _word(content, at)
    if found is None or _has_stray_quote(_pieces(found[0])):
        return None
    text, safe = _text(found[0], crlf)
    return text, found.end(), safe


def _has_stray_quote(pieces: list[bytes]) -> bool:
    """Whether a stray quote has joined several records into one word, with their values unquoted."""
    is_bare = any(piece[:1] not in b"\"'\\" and piece[:2] != b"$'" for piece in pieces)
    return is_bare and any(b"\n" in piece for piece in pieces)


def _is_json(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _text(word: bytes, crlf: bool) -> tuple[str, bool]:
    parts, safe = [], True
    for piece in _pieces(word.replace(b"\r\n", b"\n") if crlf else word):
        if piece[:1] == b'"':
            unescaped = re.sub(_ESCAPE_IN_QUOTES, b"", piece)
            safe &= b"$" not in unescaped and b"`" not in unescaped
            parts.append(re.sub(_ESCAPE_IN_QUOTES, lambda escape: escape[1] or b"", piece[1:-1]))
        elif piece[:1] == b"'":
            parts.append(piece[1:-1])
        elif piece[:2] == b"$'":
            parts.append(re.sub(_ESCAPE_IN_ANSI, _ansi_escape, piece[2:-1]))
        elif piece[:1] == b"\\":
            parts.append(piece[1:].strip(b"\n"))
        else:
            safe &= re.search(rb"[$`~*?\[{]", piece) is None
            parts.append(piece)
    return b"".join(parts).decode(), safe


def _ansi_escape(found: re.Match[bytes]) -> bytes:
    escape = found[0][1:]
    if escape[:1] == b"x" and len(escape) > 1:
        return bytes([int(escape[1:], 16)])
    if escape[:1] in b"01234567":
        return bytes([int(escape, 8) % 256])
    known = dict(zip(b"abeEfnrtv\\'\"?", b"\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
    return bytes([known[escape[0]]]) if escape[0] in known else found[0]


def _unquoted_line(content: bytes, at: int) -> Line:
    """Read a line that a script wrote with `echo "KEY=$value"`, so that the value is not escaped."""
    line = Line(at, _line_end(content, at), {}, safe=False)
    if found := _assignment(content, at):
        rest = content[found.end() : line.end].rstrip()
        if rest[:1] not in (b'"', b"'", b"("):
            line.values[found[1].decode()] = rest.decode()
        elif len(rest) > 1 and rest[0] == rest[-1]:
            line.values[found[1].decode()] = rest[1:-1].decode()
        else:
            line.open = True
    return line


def quote(text: str) -> str:
    """Put text in double quotes, as the libraries do. Control characters go outside them, as escapes."""
    escaped = re.sub(r'[\\"$`]', r"\\\g<0>", text)
    return '"' + re.sub(r"[\0-\x08\x0b-\x1f\x7f]", lambda c: f"\"$'\\x{ord(c[0]):02x}'\"", escaped) + '"'


def shell_value(name: str, value: Any, arrays: Collection[str]) -> Value:
    """A stored value as a state file holds it, or None if a state file cannot hold it."""
    is_array = name in arrays and isinstance(value, list)
    shown = [bare(item) for item in value] if is_array else bare(value)
    return None if steers_shell(name) or "\0" in "".join(shown) else shown


def assignments(values: Mapping[str, Value]) -> str:
    texts = {name: value for name, value in values.items() if isinstance(value, str)}
    others = [
        f"unset {name}\n" if value is None else f"{name}=({' '.join(map(quote, value))})\n"
        for name, value in values.items()
        if not isinstance(value, str) and not steers_shell(name)
    ]
    return exports(texts, quote)[0] + "".join(others)
