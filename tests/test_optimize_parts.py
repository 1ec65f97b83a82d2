"""The parts of the optimizer that need no run."""

import ast
import random
import re
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smithers_tui.engine.optimize.guards import proposal_problem, template_problem
from smithers_tui.engine.optimize.literals import find_literal, respell
from smithers_tui.engine.optimize.marks import Mark, Score, paired
from smithers_tui.engine.optimize.pool import Candidate, Fate, Pool
from smithers_tui.engine.optimize.quoting import CaseTexts
from smithers_tui.engine.optimize.race import Profile, Race
from smithers_tui.engine.optimize.replies import Unusable, read_proposal, read_rules
from smithers_tui.engine.suite.case_file import load_cases
from smithers_tui.engine.suite.results import Row
from smithers_tui.engine.workflow.info import TaskInfo
from smithers_tui.text.optimization_diff import prompt_diff

FENCED = "Answer as:\n```\nyes\n```\n{{ x }}"


@pytest.mark.parametrize(
    ("current", "reply", "proposal"),
    [
        ("Old {{ x }}\n", "New {{ x }}", "New {{ x }}\n"),
        ("Old\r\n{{ x }}\r\n", "Why.\n```jinja\nNew\n{{ x }}\n```\nDone.", "New\r\n{{ x }}\r\n"),
        ("Old {{ x }}", "```\nNew {{ x }}\n```\nIt was:\n```\nOld {{ x }}\n```\n```\nno\n```", "New {{ x }}"),
        ("Old {{ x }}", "<think>```\nDraft {{ x }}\n```</think>\n```\nNew {{ x }}\n```", "New {{ x }}"),
        ("Old {{ x }}", "```\nDraft {{ x }}\n```\n</think>New {{ x }}", "New {{ x }}"),
        ("Old {{ x }}", "```\nUse <thinking>tags</thinking>. {{ x }}\n```", "Use <thinking>tags</thinking>. {{ x }}"),
        ("Old {{ x }}", "```\n{{ x }}\n```json\n{}\n```\nEnd\n```", "{{ x }}\n```json\n{}\n```\nEnd"),
        ("Old {{ x }}", "New {{ x }}\n```\n", "New {{ x }}"),
        ("Old {{ x }}", "```\nNew {{ x }}\n```\nDone.\n```", "New {{ x }}"),
        (FENCED, f"New. {FENCED}", f"New. {FENCED}"),
        (FENCED, f"````\nNew. {FENCED}\n````", f"New. {FENCED}"),
        (FENCED, f"```\nNew. {FENCED}\n```", f"New. {FENCED}"),
        ("Old {{ x }}", "Here it is: ```New {{ x }}```", "New {{ x }}"),
        ("Old {{ x }}", "Here it is: ```\nNew {{ x }}```", "New {{ x }}"),
    ],
)
def test_reading_a_proposal(current, reply, proposal):
    assert read_proposal(reply, current)[0] == proposal


@pytest.mark.parametrize("reply", ["", "<think>New {{ x }}</think>", "```\n```", "```\nOld {{ x }}\n```"])
def test_a_reply_with_nothing_new_is_no_proposal(reply):
    with pytest.raises(Unusable):
        read_proposal(reply, "Old {{ x }}")


SCRAPS = [
    "```",
    "````",
    "```json",
    "\n",
    "\r\n",
    " ",
    "<think>",
    "</think>",
    "{{ x }}",
    "{{",
    "{%",
    "RULE:",
    "a",
    "\ud800",
]


@given(
    st.lists(st.sampled_from(SCRAPS), max_size=14).map("".join),
    st.sampled_from(["Old {{ x }}\n", FENCED]),
    st.booleans(),
)
def test_any_reply_is_a_new_prompt_or_is_unusable_and_rules_never_break_a_template(reply, current, cut_off):
    with suppress(Unusable):
        text = read_proposal(reply, current)[0]
        assert text.strip() not in ("", current.strip())
        template_problem(current, text)
    with suppress(Unusable):
        if proposal := read_rules(reply, current, cut_off=cut_off):
            assert proposal[0].startswith(current.rstrip()) and not template_problem(current, proposal[0])


def test_a_case_is_found_by_its_end_if_all_begin_alike(project):
    ends = ["my card was eaten by the machine", "no statement came this month", "the app forgets who I am"]
    path = project.cases(*({"input": {"x": "Dear sir or madam, I write to you again. " * 3 + end}} for end in ends))
    texts = CaseTexts(load_cases(path, "").entries)
    assert texts.quoted("", "\n".join(entry.parse().input["x"] for entry in load_cases(path, "").entries[:2])) == [
        "case-001",
        "case-002",
    ]


@pytest.mark.parametrize(
    ("added", "copied"),
    [
        ("2+2 -> four\n3+3 -> six\n4+4 -> eight", True),
        ('{"2 + 2": "FOUR", "3 + 3": "SIX", "4 + 4": "EIGHT"}', True),
        ("four: 2+2\nsix: 3+3\neight: 4+4", True),
        (f"Sums such as 2+2, 3+3 and 4+4 {'are easy ' * 9}\n2+2 four, 3+3 six, 4+4 eight", True),
        ("For example, 2+2 is four.", False),
        ("In English, answer four, six, eight, ten and so on.", False),
    ],
)
def test_a_table_of_short_inputs_is_found_by_its_answers(project, added, copied):
    sums = enumerate(["four", "six", "eight", "ten", "twelve", "fourteen"], 2)
    path = project.cases(*({"input": {"x": f"{n}+{n}", "in": "English"}, "expected": {"output": w}} for n, w in sums))
    texts = CaseTexts(load_cases(path, "").entries)
    assert bool(proposal_problem("{{ x }}", f"{added}\n{{{{ x }}}}", texts, may_quote=True)) == copied


STYLES = ['"a\\nb"', "'''a\nb'''", 'r"""a\nb"""', '"""\\\na\nb"""', '("a\\n"\n     "b")', "u'a\\nb'", '"a\\n" \\\n "b"']
STYLES += ['("a"  # it\'s "1"\n  "\\n"  # 2\n  # 3\n  "b")', '"a"\'\\n\'"""b"""', '("" "a"\n r"""\nb""")']
TEXTS = st.text(st.sampled_from("ab \n\r\t\\\"'{}é\x00\x0c\u2028😀\ud800"), min_size=1)


@given(st.sampled_from(STYLES), TEXTS, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]))
def test_any_text_can_replace_any_literal_and_no_other_byte_changes(style, text, newline, mark):
    head, tail = (part.replace("\n", newline).encode() for part in (f"{mark}é = 1; T('é', prompt=", ")  # ü\nz = 2\n"))
    source = head + style.replace("\n", newline).encode() + tail
    place = find_literal(TaskInfo("t", "t", 0, "f.py", 1, template="a\nb"), {"f.py": source})
    edited = source[: place.start] + respell(source, place, text) + source[place.end :]
    assert edited.startswith(head) and edited.endswith(tail)
    assert re.findall(b"#[^\r\n]*", edited) == re.findall(b"#[^\r\n]*", source)
    assert ast.parse(edited).body[1].value.keywords[0].value.value == text


def test_the_pieces_of_a_literal_that_do_not_change_are_left_as_they_are():
    source = b"""T(prompt=(\n    'One, '  # why\n    "two.\\n"\n    "Three.\\n"\n    "Four" \'\'\'!\'\'\'\n))"""
    place = find_literal(TaskInfo("t", "t", 0, "f.py", 1, template="One, two.\nThree.\nFour!"), {"f.py": source})
    old = source[place.start : place.end]
    assert respell(source, place, "One, two.\n3.\n3.5\nFour!") == old.replace(b"Three.", b'3.\\n"\n    "3.5')
    assert respell(source, place, "One, two.\nFour!") == old.replace(b'"Three.\\n"\n    ', b"")


@given(*[st.lists(st.sampled_from(["one", "two", " ", "\n", "x" * 4000]), max_size=12).map("".join)] * 2)
def test_a_diff_shows_every_new_line_whole(old, new):
    shown = {item.plain[2:] for item in prompt_diff(old, new) if item.plain.startswith("+ ")}
    assert set(new.splitlines()) - set(old.splitlines()) <= shown <= set(new.split("\n"))


def mark(passed, judge=None):
    row = Row._make([None] * len(Row._fields))._replace(verdict="pass" if passed else "fail")
    return Mark(row, 1 + passed, 2, judge, {}, 1, 0, 0, 1 - passed)


def test_a_judge_that_spoke_on_one_side_only_is_no_gain():
    ((before, after),) = paired({0: mark(False)}, {0: mark(False, judge=True)}, [0])
    assert Score.of([before]) == Score.of([after])


def branches():
    """Candidates 1 and 2 each fix one case, in a different task. Candidate 3 does only what 1 does, and worse."""
    patches = [{}, {"a": "A1"}, {"b": "B2"}, {"a": "A3"}]
    candidates = [Candidate(n, [0] * bool(n), each, list(each), fate=Fate.ACCEPTED) for n, each in enumerate(patches)]
    marks = {0: {0: mark(False), 1: mark(False), 2: mark(True)}, 1: {0: mark(True)}, 2: {1: mark(True)}}
    return Pool(candidates, {"a": "A", "b": "B"}, marks | {3: {0: mark(True), 2: mark(False)}}, [0, 1, 2])


def test_a_large_suite_is_not_combed_for_the_few_cases_that_a_patch_breaks():
    # Cases 0 to 4 are fixed. Five of 5,000 break, and their words give them away.
    broken = range(5, 10)
    marks = {0: {p: mark(p >= 5) for p in range(5000)}, 1: {}}
    child = Candidate(1, [0], {"a": "Mind refunds."}, ["a"], list(range(5)))
    pool = Pool([Candidate(0, fate=Fate.ACCEPTED), child], {"a": ""}, marks, list(marks[0]))

    def measure(candidate, positions):
        marks[1] |= {p: mark(p not in broken) for p in positions if candidate is child}
        return {p: marks[candidate.number][p] for p in positions}

    bench = SimpleNamespace(measure=measure, profile=lambda p: Profile(("refunds",) * (p in broken), ""))
    assert Race(bench, pool, child, 12, random.Random(0)).run() == Fate.ACCEPTED


def test_parents_come_from_the_pareto_front():
    assert {branches().pick(random.Random(seed)).number for seed in range(20)} == {1, 2}


def test_branches_that_improved_different_tasks_are_merged_once():
    pool = branches()
    merged = pool.merge(random.Random(0))
    assert (merged.patches, merged.parents, merged.nodes, merged.cases) == ({"a": "A1", "b": "B2"}, [1, 2], ["b"], [1])
    pool.candidates.append(merged)
    assert [[each.number for each in pool.history(merged, node)] for node in "ab"] == [[1], [2]]
    assert pool.merge(random.Random(0)) is None
