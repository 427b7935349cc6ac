"""Codex."""

import json
import re

from hosts.rig.apis import Responses, ToolCall
from hosts.rig.host import KEY, Host
from support.harness import DEADLINE_S


class Codex(Host):
    name = "codex"
    api = Responses()
    summary_request = "CONTEXT CHECKPOINT COMPACTION"
    trust_hooks = ("--dangerously-bypass-hook-trust",)

    def command(self, options):
        # `codex exec` never asks, so it runs every command that no rule forbids.
        self.refuse(allow=options.allow)
        config = {
            "model": "mock",
            "model_provider": "mock",
            "model_providers.mock.name": "mock",
            "model_providers.mock.base_url": f"{self.model.url}/v1",
            "model_providers.mock.env_key": "MOCK_KEY",
            "model_providers.mock.wire_api": "responses",
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "agents.max_depth": 3,
        }
        if options.network:
            config["sandbox_workspace_write.network_access"] = True
        for name, line in options.mcp.items():
            server = {"command": line[0], "args": line[1:], "required": True}
            if options.allow is None:
                server["default_tools_approval_mode"] = "approve"
            config |= {f"mcp_servers.{name}.{key}": value for key, value in server.items()}
        argv = ["exec", "--json", "-s", "workspace-write" if options.sandbox else "danger-full-access"]
        for key, value in config.items():
            argv += ["-c", f"{key}={json.dumps(value, default=str)}"]
        argv += options.args
        if earlier := options.resume or options.fork:
            argv += ["fork" if options.fork else "resume", earlier.id]
        return [*argv, "-"], {"MOCK_KEY": KEY}

    def conversation_id(self, stdout):
        return json.loads(stdout.splitlines()[0])["thread_id"]

    def shell(self, command):
        return ToolCall("exec_command", {"cmd": command, "yield_time_ms": 30_000})

    def subagent(self, prompt, step):
        return ToolCall("spawn_agent", {"message": prompt}, "multi_agent_v1")

    def wait_for(self, subagent):
        assert "agent_id" in subagent.result, subagent.result
        arguments = {"targets": [json.loads(subagent.result)["agent_id"]], "timeout_ms": DEADLINE_S * 1000}
        return ToolCall("wait_agent", arguments, "multi_agent_v1")

    def mcp(self, step):
        return ToolCall(step.tool, step.arguments, f"mcp__{step.server}")

    def unwrap(self, result):
        return re.sub(r"\A.*?^Output:\n?", "", result, flags=re.DOTALL | re.MULTILINE)
