"""The bash tool: its limits, its environment, where it may write, and the end of its processes."""

import os
import signal
import sys

import pytest
from tool_support import IMPORTS, alive, calling, in_a_task, outcomes, tool_results, with_args

from smithers_tui.engine.tools.sandbox import mechanism

pytestmark = pytest.mark.skipif(mechanism() is None, reason="this kernel cannot confine a command")
linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can follow a daemon")
DAEMONS = "sleep 600 & echo $! > child; (setsid sleep 600 & echo $! > daemon); "


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))


def test_output_exit_codes_and_missing_programs(project):
    in_a_task(project, "return await bash(arg)")
    with_args(
        project,
        both="echo out; echo err >&2; cat; printf '\\xff'",
        fails="echo why; exit 3",
        missing="no-such-program",
        flood="echo first; yes | head -c 3000000; echo last",
        invalid="echo \0",
    )
    result = project.eval("--max-output-bytes", 100, "-j", 2)
    found = outcomes(result)
    flood = found.pop("flood")
    assert flood.startswith("first\n") and "[cut: 2999911 of 3000011 bytes" in flood and flood.endswith("last\n")
    assert found == {
        "both": "out\nerr\n\ufffd",
        "fails": "COMMAND_FAILED",
        "missing": "PROGRAM_MISSING",
        "invalid": "COMMAND_INVALID",
    }
    assert result.results["fails"]["error"]["message"] == "exit code 3\nwhy"
    assert (result.verdicts["fails"], result.verdicts["missing"]) == ("fail", "inconclusive")


def test_check_false_returns_the_code_but_a_caught_fault_still_counts(project):
    in_a_task(
        project,
        """
        try:
            return (await bash(arg, check=False)).exit_code
        except Exception:
            return "caught"
        """,
    )
    with_args(project, fails="exit 3", missing="no-such-program")
    result = project.eval()
    assert outcomes(result) == {"fails": 3, "missing": "caught"}
    assert result.verdicts == {"fails": "pass", "missing": "inconclusive"}


def test_an_agent_gets_a_failed_command_as_text(project, provider):
    project.workflow(
        f"{IMPORTS}ask = Task('ask', agent=Agent(tools=[bash]), prompt='Go')\n@workflow\nasync def flow(): await ask()"
    )
    project.cases({})
    provider.script(calling(("bash", {"command": "echo no; exit 2"}), ("bash", {"command": "true"})), "ok")
    result = project.eval()
    assert tool_results(provider.requests[1]) == ["Error: exit code 2\nno", "(no output)"]
    assert result.code == 0


def test_no_key_is_in_the_environment(project, monkeypatch):
    project.write(".env", "GROQ_API_KEY=gsk-0123456789\nODD_NAME=odd-0123456789\n")
    monkeypatch.setenv("HEADER", "Bearer gsk-0123456789")
    monkeypatch.setenv("DB_PASSWORD", "db-0123456789")
    in_a_task(
        project,
        """
        seen = await bash("env", env={"GIVEN_KEY": "mine"})
        return [word for word in ("gsk-", "odd-", "db-", "GIVEN_KEY=mine") if word in seen]
        """,
    )
    unused = "Task('t', agent=Agent('m', base_url='http://127.0.0.1:1', api_key_env='ODD_NAME'), prompt='')"
    project.write("flow.py", project.read("flow.py") + unused)
    with_args(project, a=None)
    assert outcomes(project.eval()) == {"a": ["db-", "GIVEN_KEY=mine"]}


@pytest.mark.parametrize("flags", [(), ("--allow-network",)])
def test_writes_stay_under_the_root_and_the_private_temp(project, tmp_path, flags):
    outside = tmp_path / "outside"
    outside.write_text("safe")
    in_a_task(project, "return (await bash(arg, check=False)).exit_code == 0")
    denied = ["echo x > {0}", "echo x > {0}.new", "rm {0}", "mv {0} here", "ln -s {0} l; echo x > l", "ln {0} hard"]
    inside = "mkdir -p a/b && echo x > $(mktemp) 2>/dev/null && touch a/f && mv a/f a/b && ln a/b/f g && rm -r a"
    with_args(project, inside=inside, **{f"d{n}": command.format(outside) for n, command in enumerate(denied)})
    assert list(outcomes(project.eval("-j", 2, *flags)).values()) == [True] + [False] * len(denied)
    assert outside.read_text() == "safe" and not outside.with_suffix(".new").exists()


@linux
def test_a_timeout_kills_everything_that_the_command_started(project):
    in_a_task(project, "return await bash(arg)")
    with_args(project, a=DAEMONS + "echo so far; sleep 600")
    result = project.eval("--root", ".", "--tool-timeout-ms", 1500)
    assert (result.code, result.only["error"]["code"]) == (1, "TOOL_TIMEOUT")
    assert "so far" in result.only["error"]["message"]
    assert not alive(project.read("child")) and not alive(project.read("daemon"))


@linux
def test_background_work_lives_until_the_run_ends(project):
    in_a_task(project, "await bash(arg)\nreturn await bash('test -d /proc/$(cat child) -a -d /proc/$(cat daemon)')")
    with_args(project, a=DAEMONS)
    assert project.eval("--root", ".").code == 0
    assert not alive(project.read("child")) and not alive(project.read("daemon"))


@linux
@pytest.mark.parametrize("victim", ["command", "runner"])
def test_children_die_with_their_runner(project, victim):
    in_a_task(project, "Path('runner').write_text(str(os.getpid()))\nawait bash(arg)")
    with_args(project, a=DAEMONS + "echo $$ > shell; touch ready; sleep 600")
    process = project.spawn("eval", "flow.py", "--cases", "evals/smoke.jsonl", "--root", ".")
    project.wait_for((project.root / "ready").exists)
    os.kill(process.pid if victim == "command" else int(project.read("runner")), signal.SIGKILL)
    process.communicate()
    assert project.wait_for(lambda: not any(alive(project.read(name)) for name in ("child", "daemon", "shell")))


def test_with_nothing_to_enforce_the_rule_bash_refuses(project):
    in_a_task(
        project,
        """
        from smithers_tui.engine.tools import shell
        shell.mechanism = lambda: None
        return await bash("echo ran")
        """,
    )
    with_args(project, a=None)
    result = project.eval()
    assert (result.code, result.only["error"]["code"]) == (5, "SANDBOX_UNAVAILABLE") and "--allow-network" in result.out
    assert outcomes(project.eval("--allow-network")) == {"a": "ran\n"}


@linux
def test_a_killed_keeper_is_a_fault_and_costs_no_later_command(project):
    in_a_task(
        project,
        """
        async def victim():
            command = asyncio.ensure_future(bash("echo $PPID > keeper; until [ -e go ]; do sleep .01; done"))
            while not (Path("keeper").exists() and Path("keeper").read_text()):
                await asyncio.sleep(0.01)
            pid = int(Path("keeper").read_text())
            Path("keeper").unlink()
            parent = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
            for doomed in (parent, pid):
                os.kill(doomed, 9)
            Path("go").touch()
            await command
        return await (victim() if arg else bash("echo fine"))
        """,
    )
    with_args(project, killed=True, later=False)
    result = project.eval("--root", ".", "-j", 1)
    assert outcomes(result) == {"killed": "OUT_OF_RESOURCES", "later": "fine\n"}
