"""The `import` and `export` commands."""

from waypost.protocol.cli.grammar import Command, argument, define, filled, flag, option

define(
    __name__,
    Command(
        name="import",
        summary="Bring in state files, checkpoints, error logs or an export.",
        example="waypost import .claude/tmp .claude/data",
        params=(
            argument(
                "paths",
                "PATH",
                "a file, a folder to search, or - for standard input",
                many=True,
                parse=filled,
            ),
            flag("--dry-run", "check the files, say what would come in, and change nothing"),
        ),
    ),
    Command(
        name="export",
        summary="Print the whole project's history, or one workflow's with -w, as JSON lines.",
        example="waypost export --output state.jsonl",
        params=(option("--output", "FILE", "write it to this file, whole or not at all"),),
    ),
)
