"""JSON-RPC 2.0, one message a line."""

from functools import cache
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Raw, UnsetType

from waypost.protocol.bounds import MAX_BATCH, MAX_NESTING, MAX_REQUEST_BYTES, too_large
from waypost.protocol.errors import TooLarge, Unavailable, UsageError, WaypostError, from_report
from waypost.protocol.request import Request, message_for, result_type

R = TypeVar("R")
Id = int | float | str | None
encode = msgspec.json.Encoder().encode


class ParseError(UsageError):
    kind = "parse_error"


class InvalidRequest(UsageError):
    kind = "invalid_request"


class UnknownMethod(UsageError):
    kind = "unknown_method"


class InvalidParams(UsageError):
    kind = "invalid_params"


# Every other error has its exit code for a code, which is outside the reserved range.
_RESERVED_CODES = {
    "parse_error": -32700,
    "invalid_request": -32600,
    "unknown_method": -32601,
    "invalid_params": -32602,
    "internal": -32603,
}
_SHAPE = 'send one line: {"jsonrpc":"2.0","id":1,"method":"rpc.discover","params":{}}'


class Envelope(msgspec.Struct):
    jsonrpc: Literal["2.0"]
    method: str
    params: Raw = Raw(b"{}")
    id: Id | UnsetType = UNSET


class _Reply(msgspec.Struct):
    result: Raw = Raw(b"null")
    error: dict[str, Any] | None = None


@cache
def decoder(shape: type[R]) -> msgspec.json.Decoder[R]:
    return msgspec.json.Decoder(shape)


_decode_envelope = msgspec.json.Decoder(Envelope).decode
_decode_reply = msgspec.json.Decoder(_Reply).decode


def decode_line(line: bytes) -> Envelope | WaypostError | list[Envelope | WaypostError]:
    """One request, or a batch of them; an error stands in for whatever cannot be read."""
    try:
        envelope = _decode_envelope(line)
        if memoryview(envelope.params)[0] in b"{[":
            return envelope
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        pass
    try:
        # Typed decoding can stop at a wrong type before it meets bad syntax, which takes precedence.
        whole = bytes(msgspec.json.decode(line.decode(), type=Raw))
    except (msgspec.DecodeError, UnicodeError) as error:
        return ParseError(f"the request is not JSON: {error}", hint=_SHAPE)
    except RecursionError:
        return _too_deep()
    if not whole.startswith(b"["):
        return _decode_member(whole)
    members = msgspec.json.decode(whole, type=list[Raw])
    if not 0 < len(members) <= MAX_BATCH:
        return InvalidRequest(f"a batch holds 1 to {MAX_BATCH} requests", hint=_SHAPE)
    return [_decode_member(member) for member in members]


def _decode_member(member: bytes | Raw) -> Envelope | WaypostError:
    try:
        envelope = _decode_envelope(member)
    except msgspec.DecodeError as error:
        return InvalidRequest(f"not a JSON-RPC 2.0 request: {error}", hint=_SHAPE)
    if memoryview(envelope.params)[0] not in b"{[":
        return InvalidRequest("params must be an object", hint=_SHAPE)
    return envelope


def _too_deep() -> TooLarge:
    return TooLarge(f"the request nests deeper than {MAX_NESTING} levels", hint="flatten its values")


def decode_request(method: str, params: bytes | Raw) -> Request[Any]:
    """Raises UsageError. Params go by name; an empty array stands for none."""
    message = message_for(method)
    if message is None:
        raise UnknownMethod(f"there is no method {method[:100]!r}", hint="call rpc.discover for the list")
    try:
        request: Request[Any] = decoder(message).decode(params)
    except (msgspec.DecodeError, UnicodeError) as error:
        if bytes(params)[:1] == b"[" and not bytes(params)[1:-1].strip():
            return decode_request(method, b"{}")
        raise InvalidParams(f"{method}: {error}", hint="call rpc.discover for its params") from None
    except RecursionError:
        raise _too_deep() from None
    return request


def convert_request(method: str, params: dict[str, Any]) -> Request[Any]:
    """Like `decode_request`, for a known method whose params are still Python values."""
    try:
        request: Request[Any] = msgspec.convert(params, message_for(method))
    except msgspec.ValidationError as error:
        raise InvalidParams(f"{method}: {error}", hint="see the command's --help") from None
    return request


def encode_reply(request_id: Id, outcome: object) -> bytes:
    if isinstance(outcome, WaypostError):
        code = _RESERVED_CODES.get(outcome.kind, outcome.exit_code)
        error = {"code": code, "message": str(outcome), "data": outcome.report()}
        return encode({"jsonrpc": "2.0", "id": request_id, "error": error})
    return encode({"jsonrpc": "2.0", "id": request_id, "result": outcome})


def encode_params(request: Request[Any]) -> bytes:
    """Raises UsageError for what JSON cannot carry, or not within the limit."""
    try:
        params = encode(request)
    except UnicodeEncodeError:
        raise UsageError("the text is not valid UTF-8", hint="encode binary data with base64") from None
    except TypeError as error:
        raise InvalidParams(f"{request.method}: {error}", hint="pass only what JSON can hold") from None
    except RecursionError:
        raise _too_deep() from None
    if len(params) > MAX_REQUEST_BYTES - 200:  # Room for the envelope.
        raise too_large("the request", MAX_REQUEST_BYTES)
    return params


def encode_request(request: Request[Any]) -> bytes:
    return b'{"jsonrpc":"2.0","id":1,"method":"%b","params":%b}\n' % (
        request.method.encode(),
        encode_params(request),
    )


@cache
def result_decoder(message: type[Request[R]]) -> msgspec.json.Decoder[R]:
    return msgspec.json.Decoder(result_type(message))


def decode_result(request: Request[R], line: bytes) -> R:
    """Raises the error that the reply holds."""
    try:
        reply = _decode_reply(line)
        if reply.error is not None:
            raise from_report(reply.error["data"])
        result: R = result_decoder(type(request)).decode(reply.result)
    except msgspec.DecodeError as error:
        raise Unavailable(
            f"this version cannot read the daemon's answer: {error}",
            hint="compare versions with `waypost daemon status`, and upgrade this client",
        ) from None
    return result
