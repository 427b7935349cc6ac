"""The `doctor` command."""

from waypost.client.commands.doctor.checks import Result, examine
from waypost.client.local import Local, runs
from waypost.protocol.cli.grammar import Output
from waypost.protocol.formats.text import printable


def _lines(check: Result) -> str:
    line = f"{check.status:<5} {check.name:<9} {printable(check.detail)}\n"
    return line + (f"{'':<16}mend: {printable(check.mend)}\n" if check.mend else "")


@runs("doctor")
def doctor(local: Local) -> Output:
    checks = list(examine(local.cli))
    exit_code = next((check.exit_code for check in checks if check.exit_code), 0)
    return Output("".join(map(_lines, checks)), exit_code=exit_code, data={"checks": checks})
