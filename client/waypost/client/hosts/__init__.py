"""What Waypost installs into each agent host. The launcher loads this module, so it imports nothing."""

# For each host whose commands get a mark: the event whose hook adds it, and the name of the shell tool.
MARK_HOOKS = {"claude": ("PreToolUse", "Bash"), "gemini": ("BeforeTool", "run_shell_command")}
# Gemini CLI's mark is a line of this and the conversation's id. It has to pass the rules, like a command.
GEMINI_MARK = "export WAYPOST_GEMINI_ID="
