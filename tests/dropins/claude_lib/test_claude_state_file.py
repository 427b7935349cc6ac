"""The parser and writer of workflow_*.sh."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from waypost.dropins.claude_lib.formats.state_file import assignments, kind_of, lines, values_of

PIECES = [*"\"'\\$`\n\r\t ;#()[]{}!=*~aé\x01\x7f", "$(id)", "$'", "export V9=", "\n# waypost 1 00000000\n"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8", min_codepoint=1)).map("".join)
NAMES = st.sampled_from(["V1", "V2", "V3_JSON", "v4"])


def parsed(content):
    return values_of(list(lines(content)))


@given(st.dictionaries(NAMES, TEXTS | st.lists(TEXTS, max_size=3)))
def test_what_is_written_reads_back_and_counts_as_safe(values):
    found = list(lines(assignments(values).encode()))
    assert values_of(found) == values
    assert all(line.safe for line in found)


@settings(max_examples=15)
@given(st.lists(TEXTS, min_size=10, max_size=30))
def test_bash_reads_what_is_written(texts):
    script = assignments({f"V{number}": text for number, text in enumerate(texts)})
    script += "printf '%s\\0'" + "".join(f' "$V{number}"' for number in range(len(texts)))
    printed = subprocess.run(["bash", "-eu"], input=script.encode(), capture_output=True, check=True).stdout
    assert printed.decode().split("\0")[:-1] == texts


@given(st.lists(st.tuples(NAMES, TEXTS)))
def test_records_as_the_libraries_escaped_them_give_the_last_text_of_each_key(pairs):
    escaped = ((key, text.replace("\\", "\\\\").replace('"', '\\"')) for key, text in pairs)
    content = 'export ID="x"\n' + "".join(f'export {key}="{text}"\n' for key, text in escaped)
    assert parsed(content.encode()) == {"ID": "x", **dict(pairs)}


@given(st.lists(st.sampled_from([each.encode() for each in PIECES]) | st.binary(max_size=3)).map(b"".join))
def test_any_bytes_are_cut_into_lines_that_do_not_overlap(content):
    end = 0
    for line in lines(content):
        assert end <= line.start < line.end <= len(content)
        end = line.end


@pytest.mark.parametrize(
    ("text", "value", "safe"),
    [
        ("K=plain", "plain", True),
        ("K=", "", True),
        ("  declare -x K='it'\\''s' # why", "it's", True),
        ("K=$'a\\tb\\303\\251'", "a\tbé", True),
        ('K=(\n  "a b" # first\n  c\n)', ["a b", "c"], True),
        ('export J="1" K="2"', "2", True),
        ('export K="$HOME `id` $(id)"', "$HOME `id` $(id)", False),
        ("K=$(touch x)", "$(touch x)", False),
        ("K=add login; now", "add login; now", False),
        ('export K="5" tall"', '5" tall', False),
        ('export K="[\n  "/a b",\n  "/c"\n]"', '[\n  "/a b",\n  "/c"\n]', False),
        ('export K="{"a":"x\\"y"}"', '{"a":"x\\"y"}', False),
        ('\ufeffexport K="a\r\nb"\r\n\r', "a\nb", False),
    ],
)
def test_forms_that_scripts_write(text, value, safe):
    first, last = lines(f'{text}\nexport LAST="z"\n'.encode())
    assert (first.values["K"], first.safe, last.values) == (value, safe, {"LAST": "z"})


@pytest.mark.parametrize("bad", [b'export K="torn', b"K=(a", b"touch x", b'K="\xff"', b"\0\0\0"])
def test_a_line_that_cannot_be_read_costs_only_itself(bad):
    assert parsed(b'export A="1"\n%b\nexport B="2"\nexport C="3"\n' % bad) == {"A": "1", "B": "2", "C": "3"}


def test_unset_removes_a_key():
    assert parsed(b"A=1\nB=2\nunset A\n") == {"B": "2"}


def test_the_kind_is_the_id_before_its_number():
    ids = ["plan_17", "lean_plan_17", "plan_17_recovered", "plan_17_42", "plan_abc", "4242", "plan"]
    assert list(map(kind_of, ids)) == ["plan", "lean_plan", "plan", "plan", "plan", "workflow", "plan"]
