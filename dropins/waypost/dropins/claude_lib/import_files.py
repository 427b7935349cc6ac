"""Finding and reading the libraries' state files, checkpoints and error logs for `waypost import`."""

import os
import re
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from waypost.client.commands.transfer.sources import Source
from waypost.dropins.claude_lib.formats import error_log, state_file
from waypost.dropins.claude_lib.formats.checkpoint_file import plan_anywhere
from waypost.protocol.bounds import MAX_VALUE_BYTES, as_name
from waypost.protocol.cli.grammar import Invocation
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.text import bare
from waypost.protocol.messages.claudeimport import CheckpointFile, LogEntry, StateFile, Take
from waypost.protocol.system.plans import plan_digest

_CHECKPOINT_FIELDS = {"schema_version", "workflow_type", "iteration"}
_ERROR_FIELDS = {"error_type", "error_message"}
_MAX_UNREAD_LINES = 100_000
_IN_A_FOLDER = r".*/(workflow_[^/]+\.sh|checkpoints/[^/]+\.json|(test-)?errors\.jsonl(\.\d+)?)"


def _digest(content: object) -> str:
    return sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:32]


def _line_numbers(content: bytes, offsets: list[int]) -> list[int]:
    numbers, number, counted_to = [], 1, 0
    for offset in offsets:
        number += content.count(b"\n", counted_to, offset)
        numbers.append(number)
        counted_to = offset
    return numbers


def _state_file(name: str, path: str, content: bytes, modified_at: float) -> Source | None:
    lines, unread = [], []
    for line in state_file.lines(content):
        if line.values:
            lines.append(line)
        else:
            unread.append(line.start)
            if len(unread) > _MAX_UNREAD_LINES:
                return None
    variables = state_file.values_of(lines)
    named = state_file.id_in(os.path.basename(path)) or variables.get("WORKFLOW_ID")
    if not (variables and isinstance(named, str)):
        return None
    item = StateFile(path=path, id=named, digest=_digest(variables), modified_at=modified_at, vars=variables)
    return Source(name, "state file", Take, [item], left_out=_line_numbers(content, unread))


def _checkpoint(cli: Invocation, name: str, path: str, fields: dict[str, Any], modified_at: float) -> Source:
    workflow_id = as_name(bare(fields.get("checkpoint_id") or Path(path).stem))
    item = CheckpointFile(
        path=path, id=workflow_id, digest=_digest(fields), modified_at=modified_at, fields=fields
    )
    if (plan := plan_anywhere(fields)) and os.path.isfile(plan := os.path.join(cli.checkout, plan)):
        item.plan_sha256, item.plan_modified_at = plan_digest(plan), int(os.path.getmtime(plan))
    return Source(name, "checkpoint", Take, [item])


def _error_log(name: str, content: bytes) -> Source:
    file, unread = Source(name, "error log", Take), []
    for start, end, entry, number in error_log.numbered(content):
        if entry is None or not entry.keys() & _ERROR_FIELDS or end - start > MAX_VALUE_BYTES // 2:
            unread.append(start)
        else:
            file.items.append(LogEntry(entry, number))
    file.left_out = _line_numbers(content, unread)
    return file


def _json_file(cli: Invocation, name: str, path: str, content: bytes, modified_at: float) -> Source:
    try:
        fields = msgspec.json.decode(content.decode("utf-8-sig"), type=dict[str, Any])
        if fields.keys() & _CHECKPOINT_FIELDS and not fields.keys() & _ERROR_FIELDS:
            return _checkpoint(cli, name, path, fields, modified_at)
        problem = "it is JSON, but not a checkpoint, an error log or an export"
    except (ValueError, RecursionError) as error:
        problem = f"it is not valid JSON: {error}"
    log = _error_log(name, content)
    if log.items or (not log.left_out and "errors.jsonl" in name):
        return log
    raise UsageError(problem, hint="mend the file, or leave it out")


def read(cli: Invocation, name: str, path: str, content: bytes, modified_at: float) -> Source | None:
    """Returns None for a file that is neither JSON nor a state file. Raises UsageError for other JSON."""
    if re.search(r"\.jsonl?(\.\d+)?$", name) or re.match(rb"(\xef\xbb\xbf)?\s*\{", content):
        return _json_file(cli, name, path, content, modified_at)
    return _state_file(name, path, content, modified_at)


def is_importable(path: str, folder: str) -> bool:
    """Whether a file under the folder that the user named is likely to be one of the libraries'."""
    is_at_top = os.path.dirname(path) == folder
    return bool(re.fullmatch(_IN_A_FOLDER, path, re.DOTALL)) or (is_at_top and path.endswith(".json"))
