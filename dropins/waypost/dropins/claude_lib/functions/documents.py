"""The libraries' JSON files, changed without touching what was not asked for."""

from typing import Any

import msgspec

from waypost.dropins.claude_lib.functions.block import Block, required
from waypost.protocol.bounds import check_value
from waypost.protocol.errors import UsageError
from waypost.protocol.formats import jsonedit


class Document(msgspec.Struct):
    text: str
    fields: dict[str, Any]

    def put(self, path: list[str], value: Any) -> None:
        """Set a value in the text. `fields` stays as it was read."""
        self.text = jsonedit.put(self.text, path, value)


def json_value(text: str, what: str) -> Any:
    try:
        value = msgspec.json.decode(text.removeprefix("\ufeff"))
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{what} is invalid JSON: {error}", hint="check it with `jq .`") from None
    check_value(what, value)
    return value


def json_object(text: str, what: str) -> dict[str, Any]:
    value = json_value(text, what)
    if not isinstance(value, dict):
        raise UsageError(f"{what} is not a JSON object", hint="check it with `jq .`")
    return value


def read_document(block: Block, path: str) -> Document:
    required(file=path)
    file = block.read(path)
    if file is None:
        raise UsageError(f"Checkpoint file not found: {path}", hint="check the path")
    try:
        text = file.content.decode()
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text", hint="save it as UTF-8") from None
    return Document(text, json_object(text, path))
