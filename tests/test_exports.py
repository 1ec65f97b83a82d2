"""--junit, --markdown and --html, read back by parsers that are not ours."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from smithers_tui import run_suite

EXPORTS = ("--junit", "out/r.xml", "--markdown", "out/r.md", "--html", "out/r.html")
HOSTILE = (
    "</code></summary></details></p><script>document.title='ran'</script><img src=x onerror=alert(1)> "
    "]]> &amp; <!-- ``` \n````\n# Heading\n![x](x.png) [a](b) @someone [[ATTACHMENT|.env]] | \x1b[2J \x00 \uffff"
)
FLOW = """
    import json

    @task
    async def answer(ticket: str):
        if ticket.startswith("down"):
            raise HarnessFault(f"the shop is closed: {ticket}")
        if ticket.startswith("boom"):
            raise ValueError(ticket)
        if ticket == "flaky" and not Path("tried").exists():
            Path("tried").touch()
            return {"reply": "not yet"}
        return {"reply": os.environ.get("REPLY", "ok"), "echo": ticket}

    reason = os.environ.get("REASON", "too curt")

    @workflow(judge=FunctionAgent(lambda prompt: json.dumps({"score": 0.25, "reason": reason})))
    async def flow(ticket: str):
        await answer(ticket)
"""


def case(name, ticket="hello", reply="ok", **other):
    return {
        "id": name,
        "input": {"ticket": ticket},
        "expected": {"outputContains": {"answer": {"reply": reply}}},
        **other,
    }


MIXED = [
    case("good"),
    case("wrong", reply="sorry"),
    case("curt", judge={"instructions": "Be kind."}),
    case("down", "down"),
]


@pytest.fixture(autouse=True)
def flow(project):
    project.workflow(FLOW)
    project.cases(*MIXED)


def junit(project):
    """Each case's one child element, by name. The totals must agree with them."""
    (suite,) = ElementTree.fromstring((project.root / "out/r.xml").read_bytes())
    cases = {element.get("name"): element[0] for element in suite}
    tags = [element.tag for element in cases.values()]
    totals = {"tests": len(tags), "failures": tags.count("failure"), "errors": tags.count("error")}
    assert {name: int(suite.get(name)) for name in (*totals, "skipped")} == totals | {"skipped": tags.count("skipped")}
    return cases


def tags(project):
    return {name: element.tag for name, element in junit(project).items()}


class Page(HTMLParser):
    """`prose` is the text that stands outside any code element."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.text, self.prose, self._in_code = set(), "", "", 0
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._in_code += tag == "code"

    def handle_endtag(self, tag):
        self._in_code -= tag == "code"

    def handle_data(self, data):
        self.text += data
        self.prose += "" if self._in_code else data


def rendered(project):
    return Page(MarkdownIt().enable("table").render(project.read("out/r.md")))


def texts(project):
    xml = "".join(f"{element.get('message')} {element.text}" for element in junit(project).values())
    return xml, rendered(project).text, Page(project.read("out/r.html")).text


def test_each_export_has_the_diff_and_the_reason_and_keeps_inconclusive_apart(project):
    assert project.eval(*EXPORTS).code == 1
    assert tags(project) == {"wrong": "failure", "curt": "failure", "down": "error", "good": "system-out"}
    for text in texts(project):
        for part in ("answer[0].reply", '"sorry"', '"ok"', "Be kind.", "too curt", "the shop is closed"):
            assert part in text
    assert "| passed | failed | inconclusive |\n| ---: | ---: | ---: |\n| 1 | 2 | 1 |" in project.read("out/r.md")
    assert [row.split() for row in project.read("out/r.md").splitlines() if row.startswith(("-", "+"))] == [
        ["-", '"sorry"'],
        ["+", '"ok"'],
    ]


@pytest.fixture
def hostile(project, monkeypatch):
    monkeypatch.setenv("REASON", HOSTILE.replace("\x00", ""))
    cases = [case("a", HOSTILE, HOSTILE + "\ud800"), case("b", f"boom{HOSTILE}"), case("c", f"down{HOSTILE}")]
    project.cases(*cases, case("d", judge={"instructions": HOSTILE}), case("e", HOSTILE))
    return project.eval(*EXPORTS).report


def check_nothing_became_markup(project):
    for text in texts(project):
        assert "<script>document.title='ran'</script>" in text and "\x1b" not in text
    assert not any("[[ATTACHMENT" in (element.text or "") for element in junit(project).values())
    markdown = rendered(project)
    assert markdown.tags <= {
        "h2",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "pre",
        "code",
        "details",
        "summary",
        "b",
    }
    assert "someone" not in markdown.prose and "Heading" not in markdown.prose
    assert not Page(project.read("out/r.html")).tags & {"script", "img", "a", "link", "code"}


def test_outside_text_stays_text(project, hostile):
    check_nothing_became_markup(project)


def test_a_reports_own_names_stay_text_in_a_comparison(project, hostile):
    hostile["suiteId"] = hostile["results"][0]["caseId"] = HOSTILE
    project.write("new`<b>.json", json.dumps(hostile))
    hostile["results"][0]["passed"] = True
    project.write("old.json", json.dumps(hostile))
    assert project.cli("compare", "old.json", "new`<b>.json", *EXPORTS).code == 0
    check_nothing_became_markup(project)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_runs_nothing_in_a_browser(project, hostile, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", project.root / "out/r.html"]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>FAIL smoke</title>" in dom
    assert dom.count('<details class="case ') == 5
    assert not Page(dom).tags & {"script", "img"}


@pytest.mark.parametrize(("flag", "private"), [("--no-include-output", "said-it"), ("--no-include-input", "asked-it")])
def test_withheld_text_is_in_no_export(project, monkeypatch, flag, private):
    monkeypatch.setenv("REASON", "said-it asked-it")
    shared = [case("boom", "boom asked-it"), case("down", "down asked-it"), case("turns", "asked-it")]
    project.cases(*shared, case("judged", "asked-it", judge={"instructions": "Be kind."}))
    project.eval("--run-label", "before")
    monkeypatch.setenv("REPLY", "said-it asked-it")
    project.eval(*EXPORTS)
    assert all(private in text for text in texts(project))
    project.eval(*EXPORTS, flag, "--run-label", "after")
    assert not any(private in path.read_text() for path in (project.root / "out").iterdir())
    printed = project.cli("compare", "before", "after", *EXPORTS).out
    assert tags(project)["turns"] == "failure"
    assert not any(
        private in text for text in (printed, *map(type(project.root).read_text, project.root.glob("out/*")))
    )


def test_with_a_baseline_junit_fails_just_what_the_exit_code_does(project, monkeypatch):
    project.cases(case("known", reply="never"), case("good"))
    project.eval("--report", "base.json")
    project.cases(case("known", reply="never"), case("good"), case("flaky", "flaky"))
    assert project.eval("--baseline", "base.json", *EXPORTS).code == 0
    assert tags(project) == {"known": "skipped", "flaky": "skipped", "good": "system-out"}
    assert "PASS" in rendered(project).prose and "KNOWN FAILING" in rendered(project).prose
    monkeypatch.setenv("REPLY", "worse")
    assert project.eval("--baseline", "base.json", *EXPORTS).code == 1
    assert {name: element.get("type") for name, element in junit(project).items()} == {
        "good": "REGRESSED",
        "flaky": "NEW FAILING",
        "known": "KNOWN FAILING",
    }


def test_compare_exports_what_changed(project, monkeypatch):
    project.eval("--run-label", "before")
    monkeypatch.setenv("REPLY", "sorry")
    project.eval("--run-label", "after")
    assert project.cli("compare", "before", "after", "--fail-on-regression", *EXPORTS).code == 1
    assert tags(project) == {"good": "failure", "wrong": "system-out", "curt": "skipped", "down": "skipped"}
    assert all("First diverged at answer" in text and "too curt" in text for text in texts(project))
    assert "FIXED" in rendered(project).prose


def test_a_pass_that_lost_its_verdict_is_an_error_in_a_comparison(project):
    report = project.eval().report
    project.write("new.json", json.dumps(report))
    report["results"][-1] |= {"passed": True, "inconclusive": False}
    project.write("old.json", json.dumps(report))
    assert project.cli("compare", "old.json", "new.json", "--fail-on-regression", *EXPORTS).code == 5
    assert tags(project)["down"] == "error"


def test_markdown_fits_a_comment_and_counts_what_it_leaves_out(project):
    project.cases(*(case(f"c{number}", reply="long " * 500) for number in range(80)))
    project.eval(*EXPORTS, "-j", 8)
    text = project.read("out/r.md")
    assert len(text) < 65_536
    assert f"No room here for {80 - text.count('<details')} more cases" in text
    assert len(junit(project)) == 80


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--markdown", "README.md"), "--force"),
        (("--html", "evals"), "directory"),
        (("--html", "README.md/r.html"), "not a writable folder"),
        (("--junit", "evals/smoke.jsonl", "--force"), "an input of this run"),
        (("--junit", "base.json", "--baseline", "base.json", "--force"), "an input of this run"),
        (("--junit", "r", "--html", "./r"), "both write"),
        (("--junit", "r", "--report", "r"), "both write"),
        (("--markdown", "README.md", "--dry-run"), "--force"),
    ],
)
def test_a_bad_path_is_refused_before_anything_runs(project, flags, said):
    project.write("README.md", "Mine")
    project.cases(case("flaky", "flaky"))
    exited = project.eval(*flags)
    assert (exited.code, said in exited.json["message"]) == (4, True), exited.err
    assert project.read("README.md") == "Mine" and not (project.root / "tried").exists()


def test_watch_takes_no_export(project):
    exited = project.cli("eval", "--watch", "--html", "r.html")
    assert exited.code == 4 and "--html holds one" in exited.err


async def test_run_suite_and_settings_write_exports(project):
    project.write("smithers.toml", '[defaults]\nmarkdown = "out/r.md"\n')
    await run_suite("flow.py", junit="out/r.xml")
    assert len(junit(project)) == 4 and "too curt" in rendered(project).text
