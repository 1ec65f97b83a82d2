import hashlib
import json
import random
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smithers_tui.engine.suite.differences import contains_differences, output_differences
from smithers_tui.engine.suite.matching import MISSING, contains, equal
from smithers_tui.engine.suite.pairing import pair_up
from smithers_tui.engine.suite.slugs import run_id, slug
from smithers_tui.text.diffs import text_diff, word_diff

scalars = st.sampled_from([None, True, False, 0, 1, 1.0, 2, "", "a"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("abc"), inner), max_leaves=8
)
rows = st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from([1, 2]), max_size=2), max_size=5)


def oracle(expected, actual):
    if isinstance(expected, dict):
        if isinstance(actual, list):
            return any(oracle(expected, item) for item in actual)
        return isinstance(actual, dict) and all(k in actual and oracle(v, actual[k]) for k, v in expected.items())
    if isinstance(expected, list):
        if not isinstance(actual, list) or (not expected and actual):
            return False
        return any(all(map(oracle, expected, order)) for order in permutations(actual, len(expected)))
    return expected == actual and (type(expected) is type(actual) or {type(expected), type(actual)} == {int, float})


@given(st.tuples(values, values) | st.tuples(rows, rows))
def test_contains_agrees_with_brute_force_and_differences_agree_with_both(pair):
    expected, actual = pair
    assert contains(expected, actual) == oracle(expected, actual)
    assert bool(contains_differences({"t": {"v": expected}}, {"t": [{"v": actual}]})) != oracle(expected, actual)


def test_pairing_is_as_large_as_the_best_of_all_orders():
    """Elements that overlap much, so that first fit is often wrong. Which fits which is spelled out here."""
    found = [1, 1.0, True, 2, {"a": 1}, {"a": 1, "b": 2}, {"a": True, "b": 2}, [{"a": 1}]]
    wanted = [
        *((1, {0, 1}), (True, {2}), (2.0, {3}), ({"$gt": 0}, {0, 1, 3}), ({"$not": 1}, {2, 3, 4, 5, 6, 7})),
        *(({}, {4, 5, 6, 7}), ({"a": 1.0}, {4, 5, 7}), ({"b": 2}, {5, 6}), ({"a": 1, "b": 2}, {5}), ([{}], {7})),
    ]
    rng = random.Random(0)
    for _ in range(1500):
        lefts, rights = rng.choices(wanted, k=rng.randint(1, 5)), rng.choices(range(len(found)), k=5)
        partners = pair_up([value for value, _ in lefts], [found[right] for right in rights], contains)
        paired = {at for at, (_, fits) in zip(partners, lefts, strict=True) if at is not None and rights[at] in fits}
        orders = permutations(rights, len(lefts))
        best = max(sum(right in fits for right, (_, fits) in zip(order, lefts, strict=True)) for order in orders)
        assert len(paired) == len(partners) - partners.count(None) == best


def canonical(value):
    """The same text for values that are equal as JSON, and for no others."""
    return json.dumps(json.loads(json.dumps(value), parse_int=float), sort_keys=True)


@given(values, st.data())
def test_output_has_differences_exactly_when_it_is_unequal(actual, data):
    # Two random values are seldom alike, so some expectations are the output with one slip.
    slip = data.draw(st.sampled_from([("1", "true"), ("false", "0"), ("null", '""'), ("[]", "{}"), ("2", "2.0")]))
    near = json.loads(json.dumps(actual).replace("1.0", "1").replace(*slip, 1))
    snapshot = {"t": [{"nodeId": "t", "iteration": 0, "v": actual}]}
    for expected in (actual, near, data.draw(values)):
        same = canonical(expected) == canonical(actual)
        assert equal(expected, actual) == same != bool(output_differences({"t": [{"v": expected}]}, snapshot))
        assert contains(expected, actual) == oracle(expected, actual)


@pytest.mark.parametrize(
    ("expected", "actual", "holds"),
    [
        (1, 1.0, True),
        (True, 1, False),
        (0, False, False),
        ({"a": None}, {}, False),
        ([], [1], False),
        ([{"a": 1}, {"a": 1, "b": 2}], [{"a": 1, "b": 2}, {"a": 1}], True),
        ([1, 1], [1, 2], False),
        ({"$contains": "fun"}, "refund", True),
        ({"$contains": 2}, [1, 2], True),
        ({"$contains": "1"}, 1, False),
        ({"$regex": r"\d+ days"}, "in 5 days.", True),
        ({"$gte": 1, "$lt": 2}, 1, True),
        ({"$gt": 0}, True, False),
        ({"$lte": 5}, "4", False),
        ({"$approx": [0.3, 0.1]}, 0.4, True),
        ({"$approx": [0.3, 0.1]}, 0.41, False),
        ({"$oneOf": ["a", {"$gt": 1}]}, 2, True),
        ({"$length": 2}, "ab", True),
        ({"$length": {"$gt": 2}}, [1], False),
        ({"$not": "a"}, "b", True),
        ({"$absent": True}, MISSING, True),
        ({"$absent": True}, None, False),
        ({"$not": {"$absent": True}}, None, True),
        ({"$every": {"ok": True}}, [{"ok": True}, {"ok": False}], False),
        ({"$last": {"ok": True}}, [{"ok": False}, {"ok": True}], True),
        ({"$literal": {"$gt": 1}}, {"$gt": 1}, True),
        ({"$ref": "x"}, {"$ref": "x"}, True),
        # None of these may pass merely because there was nothing to look at.
        ({"$every": 1}, [], False),
        ({"$not": "a"}, MISSING, False),
        ({"$not": {"$contains": "refund"}}, [{"text": "a refund"}], False),
        ({"$not": {"$regex": "x"}}, None, False),
    ],
)
def test_contains(expected, actual, holds):
    assert contains(expected, actual) is holds


def test_bookkeeping_is_checked_only_where_it_is_spelled_out():
    snapshot = {"t": [{"nodeId": "t", "iteration": 0, "a": 1}]}
    upstream = {"runId": "eval-x", "nodeId": "t", "iteration": 0, "a": 1, "__smithersProvenanceSeq": 0}
    assert not output_differences({"t": [upstream], "never-ran": []}, snapshot)
    assert [d.where for d in output_differences({"t": [{"iteration": 1, "a": 1}]}, snapshot)] == ["t[0].iteration"]
    assert contains_differences({"t": {"runId": "a field that the task should have had"}}, snapshot)
    assert output_differences(None, snapshot)
    assert output_differences({}, snapshot)


def test_a_difference_points_at_the_nearest_element():
    snapshot = {"t": [{"a": 1, "b": 1}, {"a": 2, "b": 3}]}
    (difference,) = contains_differences({"t": [{"a": 2, "b": 2}]}, snapshot)
    assert (difference.where, difference.expected, difference.actual, difference.note) == (
        "t[1].b",
        2,
        3,
        "nearest of 2",
    )


@given(st.text("ab \n", max_size=40), st.text("ab \n", max_size=40))
def test_a_word_diff_keeps_both_texts(old, new):
    minus, plus = word_diff(old, new)
    assert ("".join(text for text, _ in minus), "".join(text for text, _ in plus)) == (old, new)
    unmarked = ["".join(text for text, role in side if not role.endswith("word")) for side in (minus, plus)]
    assert unmarked[0] == unmarked[1]


@given(st.lists(st.sampled_from("abc"), max_size=12), st.lists(st.sampled_from("abc"), max_size=12))
def test_a_text_diff_accounts_for_every_line(old, new):
    lines = [(line.lead[0][0][0], line.spans[0][0]) for line in text_diff("\n".join(old), "\n".join(new)) if line.lead]
    assert bool(lines) == (old != new)
    assert all(old.count(x) - lines.count(("-", x)) + lines.count(("+", x)) == new.count(x) for x in "abc")


def test_a_word_diff_finds_one_word_in_megabytes():
    padding = "word " * 500_000
    minus, plus = word_diff(f"{padding}cat {padding}", f"{padding}dog {padding}")
    assert ("cat", "minus-word") in minus
    assert ("dog", "plus-word") in plus
    assert sum(len(text) for text, _ in plus) < 400


def test_slugs():
    assert slug("  Judged  One! ", 40) == "judged-one"
    assert len({slug(text, 40) for text in ("返金", "配送", "café", "cafè", "कि", "का")}) == 6
    assert slug("cafe\u0301", 40) == "café"
    assert run_id("smoke", "20270102074748-bd9b96f4", "refund") == "eval-smoke-202701020-236171d3-refund"


@given(st.text(max_size=60))
def test_a_slug_fits_its_limit_and_is_its_own_slug(text):
    assert len(slug(text, 24)) <= 24
    assert slug(slug(text, 24), 24) == slug(text, 24)


@given(st.text("aZ9_- .é", max_size=60))
def test_a_slug_is_its_words_joined_by_dashes_and_cut_with_a_hash(text):
    whole = "-".join(text.lower().translate({ord(mark): " " for mark in "-."}).split())
    cut = f"{whole[:15].rstrip('-')}-{hashlib.sha1(whole.encode()).hexdigest()[:8]}"
    assert slug(text, 24) == (whole if len(whole) <= 24 else cut)
