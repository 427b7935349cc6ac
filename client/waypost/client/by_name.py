"""The wrappers' messages, without the cost of importing msgspec.

To mypy each name is the real message, so its params are checked. At run time it is a stand-in that has the
method's name and the params that it was given, but no defaults.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from waypost.protocol.messages.check import BeginCheck as BeginCheck
    from waypost.protocol.messages.check import CheckedFiles as CheckedFiles
    from waypost.protocol.messages.check import RecordCheck as RecordCheck
    from waypost.protocol.messages.error import ListErrors as ListErrors
    from waypost.protocol.messages.error import LogError as LogError
    from waypost.protocol.messages.error import ResolveErrors as ResolveErrors
    from waypost.protocol.messages.lock import Acquire as Acquire
    from waypost.protocol.messages.lock import Release as Release
    from waypost.protocol.messages.step import Begin as Begin
    from waypost.protocol.messages.step import Check as Check
    from waypost.protocol.messages.step import End as End
    from waypost.protocol.messages.workflow import Finish as Finish
    from waypost.protocol.messages.workflow import Start as Start
    from waypost.protocol.messages.workflow import Status as Status
else:

    class _StandIn:
        __slots__ = ("__dict__", "method")

        def __init__(self, method, params):
            self.method = method
            vars(self).update(params)

    def _message(method):
        return lambda **params: _StandIn(method, params)

    CheckedFiles = dict
    BeginCheck = _message("check.begin")
    RecordCheck = _message("check.record")
    ListErrors = _message("error.list")
    LogError = _message("error.log")
    ResolveErrors = _message("error.resolve")
    Acquire = _message("lock.acquire")
    Release = _message("lock.release")
    Begin = _message("step.begin")
    Check = _message("step.check")
    End = _message("step.end")
    Finish = _message("workflow.finish")
    Start = _message("workflow.start")
    Status = _message("workflow.status")
