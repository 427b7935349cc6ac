"""The `start`, `finish`, `adopt`, `list` and `status` commands."""

from typing import get_args

from waypost.protocol.cli.assignments import parse_assignment
from waypost.protocol.cli.commands.machine import MACHINE_PARAMS, with_machine
from waypost.protocol.cli.grammar import (
    FORCE,
    REQUIRES,
    Command,
    Invocation,
    Output,
    argument,
    counting_number,
    define,
    flag,
    notes,
    option,
    sends,
    whole_number,
)
from waypost.protocol.errors import UsageError, exclusive
from waypost.protocol.formats.text import age, rows, some, standing, tally, timestamp, who
from waypost.protocol.identity import IMPORTED, has_stop_hook, named_by_hand
from waypost.protocol.journal import Workflow
from waypost.protocol.messages.machine import Policy
from waypost.protocol.messages.workflow import (
    AbandonStale,
    Adopt,
    Finish,
    FormerOwner,
    List,
    Listing,
    Standing,
    Start,
    Started,
    Status,
)
from waypost.protocol.system.checkouts import other_stores, place_cells

START_PARAMS = (
    argument("kind", "KIND", "what sort of work it is, usually the command's name"),
    argument("vars", "KEY=VALUE", "first variables", required=False, many=True, parse=parse_assignment),
    option("--id", "ID", "choose the id; one that exists is refused"),
    option("--description", "TEXT", "shown in lists"),
    *MACHINE_PARAMS,
    REQUIRES,
    option("--max-parallel", "N", "how many phases may be under way (default: 3)", parse=counting_number),
    option(
        "--policy", "POLICY", "on a failure: resilient (the default) or fail-fast", choices=get_args(Policy)
    ),
)


def start_request(cli: Invocation) -> Start:
    parent = cli.named if "nested" in cli.args else None
    if cli.workflow not in (None, parent):
        raise UsageError(
            "a new workflow takes no -w",
            hint="to choose its id, use --id; to make it a child of that one, use `waypost start --nested`",
        )
    if cli.kind not in (None, cli.args["kind"]):
        raise UsageError("-k and KIND name different kinds", hint="leave out -k")
    fields = with_machine(cli) | {"vars": dict(cli.args.get("vars", ())), "parent": parent}
    return cli.request(Start, **fields)


def show_former(former: FormerOwner | None) -> list[str]:
    if former is None or former.owner == IMPORTED:
        return []
    return [f"{who(former.owner)} had it, and it last changed {age(former.idle_s)} ago"]


def _show_overlaps(started: Started, cli: Invocation) -> list[str]:
    others, first = ", ".join(other.id for other in started.overlaps), started.overlaps[0].id
    same_kind = any(other.kind == started.kind for other in started.overlaps)
    selector = f"-w {started.id}" if same_kind else f"-k {started.kind}"
    lines = [f"{started.id} overlaps your unfinished {others}: pass `{selector}` to its commands"]
    if "kind" in cli.args and (started.parent is None or cli.named is None):
        lines.append(
            f"if it is part of {first}, start it anew as a child: "
            f"waypost finish --abandon -w {started.id}; waypost start {started.kind} --nested -w {first}"
        )
    return [*lines, f"if nobody is running {first}: waypost finish --abandon -w {first}"]


def show_started(started: Started, cli: Invocation) -> Output:
    lines = show_former(started.former)
    if started.abandoned:
        lines.append(f"abandoned {some(started.abandoned)}")
    if started.overlaps:
        lines += _show_overlaps(started, cli)
    if started.follows_vanished:
        lines.append(
            "an earlier store at this path has vanished: `waypost recover` brings its workflows back; "
            "if this is a new project, run `waypost recover --forget`"
        )
    if "keep_going" in cli.args and not has_stop_hook(cli.owner):
        lines.append("--keep-going holds only a main conversation of Claude Code or Codex, which this is not")
    if named_by_hand(cli.env) not in (None, started.id):
        lines.append(f"WAYPOST_WORKFLOW still names another workflow: export WAYPOST_WORKFLOW={started.id}")
    return Output(f"{started.id}\n", notes(*lines))


def _finish(cli: Invocation) -> Finish | AbandonStale:
    args, reason = cli.args, cli.args.get("reason", "")
    if "failed" in args and "abandoned" in args:
        raise exclusive("--failed", "--abandon")
    if "stale" not in args and "dry_run" not in args:
        status = next((each for each in ("failed", "abandoned") if each in args), "completed")
        handoff = {"handoff": args.get("handoff"), "next": args.get("next", "")}
        return cli.request(Finish, status=status, reason=reason, force="force" in args, **handoff)
    if "handoff" in args or "next" in args:
        raise exclusive("--stale", "--handoff")
    if "stale" not in args or "abandoned" not in args:
        raise UsageError(
            "--stale goes with --abandon, and --dry-run with both",
            hint="for example: waypost finish --abandon --stale --dry-run",
        )
    if cli.workflow is not None:
        raise exclusive("--stale", "-w")
    return cli.request(AbandonStale, kind=cli.kind, reason=reason, dry_run="dry_run" in args)


def _show_finished(result: Workflow | Listing, cli: Invocation) -> Output:
    if isinstance(result, Workflow):
        return Output()
    done = "would be abandoned; nothing was changed" if "dry_run" in cli.args else "abandoned"
    note = f"{len(result.workflows)} stale {done}" if result.workflows else "nothing is stale"
    return Output("".join(f"{each.id}\n" for each in result.workflows), notes(note))


def _list(cli: Invocation) -> List:
    if cli.workflow is not None:
        raise UsageError("list shows many workflows, so it takes no -w", hint="for one: waypost status -w ID")
    return cli.request(List, kind=cli.kind, **cli.args)


def _show_listing(listing: Listing, cli: Invocation) -> Output:
    table = rows(
        (
            each.id,
            each.kind,
            standing(each),
            each.state,
            age(listing.now - each.updated_at),
            each.owner,
            each.description,
            *place_cells(each.checkout, each.branch),
        )
        for each in listing.workflows
    )
    return Output(table, notes(*other_stores(cli.root, cli.checkout)))


def show_standing(workflow: Standing, cli: Invocation) -> str:
    return rows(
        (
            ("id", workflow.id),
            ("kind", workflow.kind),
            ("status", standing(workflow)),
            ("state", workflow.state),
            ("revision", workflow.revision),
            ("owner", workflow.owner),
            ("description", workflow.description),
            ("created", timestamp(workflow.created_at)),
            ("updated", timestamp(workflow.updated_at)),
            ("keys", " ".join(workflow.keys)),
            ("parent", workflow.parent),
            ("children", " ".join(workflow.children)),
            ("scope", workflow.scope),
            ("policy", workflow.policy),
            ("phases", tally(workflow.phases)),
            ("errors", f"{workflow.unresolved_errors} unresolved"),
            ("checkpoint", workflow.checkpoint),
            ("checkout", workflow.checkout),
            ("branch", workflow.branch),
            ("next", workflow.next),
            *([("requires", ",".join(workflow.requires))] if workflow.requires else []),
            *(("forced", problem) for problem in workflow.forced),
            *((each.tool, each.summary) for each in workflow.positions),
        )
    )


define(
    __name__,
    Command(
        name="start",
        summary="Start a workflow and print its id.",
        example="waypost start plan FEATURE='add login'",
        params=(
            *START_PARAMS,
            flag("--nested", "make it a child of your present workflow, or of -w ID"),
            flag("--keep-going", "have the host's Stop hook send you on with `next`, until the work ends"),
            flag("--replace", "abandon your unfinished workflows of this kind in this checkout"),
        ),
        build=start_request,
        show=show_started,
    ),
    Command(
        name="finish",
        summary="End a workflow; while its work is not done, exit 5. Its variables stay readable.",
        params=(
            flag("--failed", "end it as failed"),
            FORCE,
            flag("--abandon", "state that nobody is running it, which lifts its overlaps", field="abandoned"),
            option("--reason", "TEXT", "why, for the history"),
            option("--handoff", "TEXT", "what comes after it, for the next conversation"),
            option("--next", "COMMAND", "with --handoff: what that conversation should run first"),
            flag("--stale", "with --abandon: every owner's stale workflows; prints their ids"),
            flag("--dry-run", "with --stale: print them, and change nothing"),
        ),
        build=_finish,
        show=_show_finished,
    ),
    Command(
        name="adopt",
        summary="Take over an unfinished workflow, as after /clear.",
        example="waypost adopt plan-7kq2md",
        params=(
            argument("id", "ID", "from `waypost list`"),
            flag("--force", "even from a run that is alive"),
        ),
        build=sends(Adopt),
        show=show_started,
    ),
    Command(
        name="list",
        summary="List workflows: id, kind, status, state, idle time, owner, description.",
        example="waypost list --all -k plan",
        params=(
            flag("--all", "finished ones too"),
            flag("--mine", "only your own"),
            option("--limit", "N", "only the newest N", parse=whole_number),
        ),
        build=_list,
        show=_show_listing,
        drawn=True,
    ),
    Command(
        name="status",
        summary="Show where a workflow stands.",
        build=sends(Status),
        show=show_standing,
        drawn=True,
    ),
)
