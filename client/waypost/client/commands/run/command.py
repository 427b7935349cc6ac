"""The `run` command."""

from waypost.client import child
from waypost.client.by_name import Finish, Start
from waypost.client.commands.run.outcome import outcome_of
from waypost.client.wrapper import Wrapper
from waypost.protocol.errors import WaypostError
from waypost.protocol.holder import Holder
from waypost.protocol.identity import pinning


def run(wrapper: Wrapper) -> int:
    with Holder(wrapper.root) as holder:
        workflow = wrapper.send(Start(**wrapper.args["start"], holder=holder.id))["id"]
        env = pinning(workflow) | wrapper.args["env"]
        ending = child.run(wrapper.command, env, inherits=holder.descriptors).never_success_if_stopped()
        if ending.stopped_by:
            wrapper.say(f"{workflow} was interrupted; to go on with it: waypost resume -w {workflow}")
        else:
            status, reason = outcome_of(SystemExit(ending.status))
            try:
                wrapper.send(Finish(workflow=workflow, holder=holder.id, status=status, reason=reason))
            except WaypostError as error:
                if error.kind == "not_done":
                    raise  # It stays unfinished, so that the error's advice can still be followed.
                # The command has run, so its status is what the caller needs.
                wrapper.say(f"{workflow} was not recorded as {status}: {error}")
    return ending.pass_on()
