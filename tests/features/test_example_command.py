"""The example slash command, run as a host runs it: each block in a new shell."""

import pytest

from support.pages import follow
from support.taught import example_blocks


def run_block(project, block, session, shell="bash"):
    return project.shell(block, shell=shell, CLAUDE_CODE_SESSION_ID=session)


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_interleaved_conversations_each_plan_their_own_request(served, shell):
    for blocks in zip(example_blocks("one"), example_blocks("two"), strict=True):
        done = [run_block(served, block, session, shell) for block, session in zip(blocks, "ab", strict=True)]
        assert [each.returncode for each in done] == [0, 0], done
    assert [each.stdout.split()[0] for each in done] == ["specs/one", "specs/two"]
    assert [each["status"] for each in served.json("list", "--all")["workflows"]] == ["completed"] * 2


def test_a_second_run_in_one_conversation_stops_until_it_names_its_workflow(served):
    first, _ = (run_block(served, example_blocks(name)[0], "a").stdout.strip() for name in ("one", "two"))
    research = example_blocks("one")[1]
    assert run_block(served, research, "a").returncode == 1
    named = " && ".join(f"{command} -w {first}" for command in research.split(" && "))
    assert "specs/one" in run_block(served, named, "a").stdout


@pytest.mark.parametrize("page", ["running/agents.md", "running/service.md"])
def test_the_examples_in_the_pages_run(served, page):
    follow(served, page)
