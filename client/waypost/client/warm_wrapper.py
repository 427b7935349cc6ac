"""Running a wrapper over the launcher's connection. The full client is loaded only if that falls short."""

import os

from waypost.client.thin import encode_json, prepare_process, reply_to, write_output
from waypost.client.wrapper import Wrapper
from waypost.protocol.address import new_idempotency_key
from waypost.protocol.errors import WaypostError, as_waypost_error, from_report

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    from typing import Any


def _quotes_output(method: str, params: "dict[str, Any]") -> bool:
    """Whether a request may quote a command's output, which the full client has to mask."""
    return method.startswith("error.") or bool(params.get("error"))


class _Sender:
    def __init__(self, sock: "_socket.socket", root: str) -> None:
        self._sock, self._root = sock, root

    def send(self, method: str, params: "dict[str, Any]") -> "dict[str, Any]":
        params = params | {"idempotency_key": new_idempotency_key()}
        timed_out = False
        try:
            if not _quotes_output(method, params) and (result := self._at_once(method, params)) is not None:
                return result
        except OSError as error:
            self._sock.close()
            timed_out = isinstance(error, TimeoutError)

        from waypost.client.loading import speed_up_imports

        speed_up_imports()
        from waypost.client.commands.full_client import send_for_wrapper

        # The same key: the daemon may have made the change before it went away.
        return send_for_wrapper(self._root, method, params, timed_out=timed_out)

    def _at_once(self, method: str, params: "dict[str, Any]") -> "dict[str, Any] | None":
        """Return None where it takes a wait, which shows progress, or the digest of the caller's files."""
        may_wait = params.get("wait_s")
        sent = params | {"wait_s": 0} if may_wait else params
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": sent}
        reply = reply_to(self._sock, encode_json(request).encode())
        if "error" not in reply:
            result: dict[str, Any] = reply["result"]
            return result
        error = from_report(reply["error"]["data"])
        if may_wait or error.kind == "content_needed":
            return None
        raise error


def run(wrapping: "dict[str, Any]", sock: "_socket.socket") -> int:
    prepare_process()
    try:
        return Wrapper(wrapping, _Sender(sock, wrapping["root"]).send).run()
    except BrokenPipeError:
        raise
    except (WaypostError, OSError) as error:
        from waypost.client.loading import speed_up_imports

        speed_up_imports()
        from waypost.protocol.cli.grammar import Invocation
        from waypost.protocol.cli.pipeline import render_error

        cli = Invocation(cwd=wrapping["cwd"], env=os.environ, idempotency_key="", root=wrapping["root"])
        cli.project = cli.checkout = wrapping["checkout"]
        output = render_error(cli, as_waypost_error(error))
        write_output(output.stdout, output.stderr)
        return output.exit_code
