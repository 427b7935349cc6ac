"""Where a checkpoint file names its plan. Each function returns "" if there is none."""

from typing import Any


def plan_in_state(fields: dict[str, Any]) -> str:
    """The libraries look only in `workflow_state`."""
    return _path_in(fields.get("workflow_state"))


def plan_anywhere(fields: dict[str, Any]) -> str:
    """An import also takes a plan that is named at the top level."""
    return plan_in_state(fields) or _path_in(fields)


def _path_in(section: object) -> str:
    path = section.get("plan_path") if isinstance(section, dict) else None
    return path if isinstance(path, str) and "\0" not in path else ""
