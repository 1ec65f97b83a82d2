"""The printed script, in a real bash."""

import os
import shlex
import shutil
import subprocess
import sysconfig

import pytest


@pytest.fixture
def tab(project):
    project.workflow("@workflow\nasync def flow(): ...", ".smithers/workflows/triage.py")
    project.cases({"id": "refund", "tags": ["billing"]}, {"id": "crash"})
    script = project.cli("completion", "bash").out

    def complete(typed):
        words = ["smithers", *typed.split(" ")]
        program = f"""{script}
            COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}
            compopt() {{ echo "(paths)"; }}
            $(complete -p smithers | sed 's/.*-F \\([^ ]*\\).*/\\1/') smithers
            echo "${{COMPREPLY[@]}}"
        """
        path = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(["bash", "-c", program], capture_output=True, text=True, env=os.environ | {"PATH": path})
        assert not done.stderr
        return done.stdout.split()

    return complete


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("compa", ["compare"]),
        ("eval --jun", ["--junit"]),
        ("eval tri", ["triage"]),
        ("eval src/", ["(paths)"]),
        ("eval --suite ", ["smoke"]),
        ("eval -c evals/smoke.jsonl --case ", ["refund", "crash"]),
        ("eval --tag b", ["billing"]),
    ],
)
def test_bash_completes_commands_flags_and_the_projects_names(tab, typed, offered):
    assert tab(typed) == offered


def test_a_broken_project_offers_nothing_and_is_left_alone(tab, project):
    project.write("smithers.toml", "not toml")
    assert tab("eval --case ") == []
    assert not (project.root / ".smithers/store").exists()


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_read_their_scripts(project, shell):
    script = project.cli("completion", shell, "--name", "smithers-tui").out
    assert "_SMITHERS_COMPLETE" in script and " smithers-tui" in script
    if shutil.which(shell):
        subprocess.run([shell, "-n"], input=script, text=True, check=True)
