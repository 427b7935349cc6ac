"""What a new agent is told about the project: the context tiers and their excerpts."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from waypost.dropins.shipyard.formats.phases import NUMBER, Number, PhaseFiles, number, spelled
from waypost.protocol.messages.shipyard import STATUSES, Excerpt

# Gives the text of a file, with `\n` line ends, by its path from the folder that holds .shipyard.
Reader = Callable[[str], str]

_TIERS = ("minimal", "planning", "execution", "brownfield", "full")
_CODEBASE = ".shipyard/codebase"
_CODEBASE_DOCS = ("STACK.md", "ARCHITECTURE.md", "CONVENTIONS.md", "CONCERNS.md")
_PHASE_HEADING = rf"(?mi)^(#{{2,6}})[ \t\xa0]++Phase[ \t\xa0]++({NUMBER})"


class ContextConfig(msgspec.Struct, frozen=True):
    """The part of config.json that shapes the context."""

    tier: str
    phase_scope: bool
    codebase: str
    warn_above_chars: int
    notices: list[str]


def settings(config: str, status: str) -> ContextConfig:
    """Read config.json. A broken file or value means the default, so that the hook still works."""
    values: dict[str, Any] = {}
    notices = []
    try:
        values = msgspec.json.decode(config.strip() or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        notices.append(f"config.json cannot be read, so the defaults apply: {error}")
    if status not in (*STATUSES, "unknown", ""):
        notices.append(f"The status {status[:100]!r} is not one of: {', '.join(STATUSES)}")
    tier = str(values.get("context_tier")).strip().lower()
    if tier not in _TIERS:
        tier = "execution" if status in ("building", "in_progress") else "planning"
    codebase = values.get("codebase_docs_path")
    if not isinstance(codebase, str) or not re.fullmatch(r"(?!/|.*\.\.)[^\0\n]+", codebase):
        codebase = _CODEBASE
    threshold = re.fullmatch(r"([0-9]{1,18})(\.0*)?", str(values.get("context_warn_threshold")))
    return ContextConfig(
        tier=tier,
        phase_scope=str(values.get("context_phase_scope")).strip().lower() != "false",
        codebase=codebase,
        warn_above_chars=int(threshold[1]) if threshold else 8000,
        notices=notices,
    )


def excerpts(
    read: Reader, config: ContextConfig, phase: Number, artifacts: Callable[[], PhaseFiles]
) -> Iterator[Excerpt]:
    """Yield the tier's excerpts in order, empty ones included."""
    if config.tier == "minimal":
        return
    yield Excerpt("PROJECT.md (summary)", read(".shipyard/PROJECT.md").rstrip("\n"))
    yield _roadmap(read(".shipyard/ROADMAP.md"), phase if config.phase_scope else ())
    if config.tier in ("execution", "full"):
        found = artifacts()
        files = _files(read, found.plans[:3], 50) + _files(read, found.summaries[-3:], 30)
        yield Excerpt("Current Phase Context", files)
        yield Excerpt("Recent Lessons Learned", _lessons(read(".shipyard/LESSONS.md")))
        yield Excerpt("Recent History", _tail(read(".shipyard/HISTORY.md"), 10))
        yield Excerpt("Working Notes", _tail(read(".shipyard/NOTES.md"), 20))
    if config.tier == "full":
        docs = (f"{config.codebase}/{name}" for name in _CODEBASE_DOCS)
        yield Excerpt("Codebase Analysis", _files(read, filter(read, docs), 40))


def next_phase(roadmap: str, phase: Number) -> str:
    """Name the phase that the roadmap has after this one, or give "" after the last."""
    following = ((phase or (0,))[0] + 1,)
    headed = (number(found[2]) for found in re.finditer(_PHASE_HEADING, roadmap))
    candidates = [other for other in headed if phase < other < following]
    if re.search(rf"(?i)Phase[ \t\xa0]++0*{following[0]}(?![0-9])", roadmap):
        candidates.append(following)
    return spelled(min(candidates, default=()))


def issue_count(issues: str) -> int:
    """Count the rows of ISSUES.md, less the two heading rows of each of its two tables."""
    return max(0, f"\n{issues}".count("\n|") - 4)


def _tail(text: str, count: int) -> str:
    """Give the last lines of a text."""
    return "\n".join(text.rstrip().rsplit("\n", count)[-count:])


def _head(text: str, count: int) -> str:
    return "\n".join(text.split("\n", count)[:count]).rstrip("\n")


def _files(read: Reader, paths: Iterable[str], lines: int) -> str:
    text = "".join(f"\n#### {path.rpartition('/')[2]}\n{_head(read(path), lines)}\n" for path in paths)
    return text.encode(errors="replace").decode()  # A file's name need not be UTF-8.


def _roadmap(roadmap: str, phase: Number) -> Excerpt:
    headings = re.finditer(_PHASE_HEADING, roadmap)
    heading = next((found for found in headings if number(found[2]) == phase), None)
    if heading is None:
        return Excerpt("ROADMAP.md (first 80 lines)", _head(roadmap, 80))
    end = rf"(?i)\n(?:#{{2,{len(heading[1])}}}[ \t\xa0]+Phase\s|---)"
    section = re.split(end, roadmap[heading.start() :], maxsplit=1)[0]
    return Excerpt(f"ROADMAP.md (Phase {spelled(phase)})", section.rstrip("\n"))


def _lessons(lessons: str) -> str:
    starts = [found.start() for found in re.finditer(r"(?m)^## \[", lessons)][-5:]
    # A short lesson ends where the next begins, which would otherwise be shown twice.
    spans = zip(starts, [*starts[1:], len(lessons)], strict=False)
    return "".join(_head(lessons[start:end], 9) + "\n" for start, end in spans)
