"""The `lock run` command."""

from waypost.client import child
from waypost.client.by_name import Acquire, Release
from waypost.client.wrapper import Wrapper
from waypost.protocol.errors import WaypostError
from waypost.protocol.holder import Holder


def run(wrapper: Wrapper) -> int:
    with Holder(wrapper.root) as holder:
        token = wrapper.send(Acquire(**wrapper.args, holder=holder.id))["token"]
        ending = child.run(wrapper.command, {"WAYPOST_LOCK_TOKEN": str(token)}, inherits=holder.descriptors)
        try:
            wrapper.send(Release(name=wrapper.args["name"], holder=holder.id))
        except WaypostError as error:
            # The lock ends with its holder anyway, and the command's status matters more.
            wrapper.say(f"the lock's release was not recorded: {error}")
    return ending.pass_on()
