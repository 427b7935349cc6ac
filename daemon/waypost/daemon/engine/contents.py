"""Getting the digests of the caller's files, which only its client can work out."""

from collections.abc import Iterable

from msgspec import to_builtins

from waypost.protocol.messages.check import CheckedFiles, ContentNeeded
from waypost.protocol.request import Digests


def ask_for(contents: Digests, wanted: Iterable[CheckedFiles]) -> None:
    """Raise ContentNeeded unless `contents` has a digest for each."""
    if missing := {files.key: files for files in wanted if files.key not in contents}:
        raise ContentNeeded(
            "a requirement has to be compared with the files as they are now",
            hint="use the waypost command or the Python client, or send their digests as `contents`",
            files=to_builtins(missing),
        )


def content_now(contents: Digests) -> str:
    """The digest of the caller's whole checkout. Raises ContentNeeded, which makes the client send it."""
    ask_for(contents, [CheckedFiles()])
    return contents[CheckedFiles().key]
