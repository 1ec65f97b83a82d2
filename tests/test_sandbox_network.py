"""The network rule, tried only inside a namespace that the test makes, against addresses that it owns."""

import shlex
import shutil
import subprocess
import sys

import namespace
import pytest
from conftest import Exited
from namespace import OWN_V4, OWN_V6, PORT
from tool_support import in_a_task, with_args

from smithers_tui.engine.tools.sandbox import LANDLOCK, mechanism

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount"]


@pytest.fixture
def evaluate(project):
    probe = [*UNSHARE, "sh", "-c", f"ip addr add {OWN_V6} dev lo && mount --bind /etc/nsswitch.conf /etc/resolv.conf"]
    if mechanism() != LANDLOCK or not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")

    def run(*flags):
        command = ["eval", "flow.py", "--cases", "evals/smoke.jsonl", "--root", ".", "-j", "2", "--format", "json"]
        done = subprocess.run([*UNSHARE, sys.executable, namespace.__file__, *command, *flags], capture_output=True)
        assert done.returncode == 0, done.stderr
        return Exited(0, done.stdout.decode(), "")

    in_a_task(project, "await bash(arg)")
    return run


def python(code):
    return shlex.join([sys.executable, "-ISc", f"from socket import *; {code}"])


def tcp(host):
    return f"echo > /dev/tcp/{host}/{PORT}"


def udp(call, host):
    message = "b'x'" if call == "sendto" else "[b'x'], [], 0"
    return python(f"socket(AF_INET{'6' * (':' in host)}, SOCK_DGRAM).{call}({message}, ({host!r}, {PORT}))")


def test_loopback_is_open_and_the_rest_is_a_fault(project, evaluate):
    hosts = ("localhost", "127.9.9.9", "::1", "::ffff:127.0.0.1", "app.localhost")
    allowed = {f"open{n}": tcp(host) for n, host in enumerate(hosts)}
    allowed |= {"udp": udp("sendto", "127.0.0.1"), "unix": python("socket(AF_UNIX).connect('own.sock')")}
    allowed |= {"words": f"echo curl http://{OWN_V4}/"}
    denied = {
        "v4": tcp(OWN_V4),
        "v6": tcp(OWN_V6),
        "mapped": tcp(f"::ffff:{OWN_V4}"),
        "name": tcp("service.test"),
        "swallowed": f"({tcp(OWN_V4)}) 2>/dev/null || true",
        "sendto": udp("sendto", OWN_V4),
        "sendmsg": udp("sendmsg", OWN_V6),
        "raw": python("socket(AF_INET, SOCK_RAW, IPPROTO_ICMP)"),
    }
    with_args(project, **allowed, **denied)
    result = evaluate()
    codes = {name: case.get("error", {}).get("code") for name, case in result.results.items()}
    assert codes == dict.fromkeys(allowed) | dict.fromkeys(denied, "TOOL_NETWORK_DISABLED")
    assert result.verdicts == dict.fromkeys(allowed, "pass") | dict.fromkeys(denied, "inconclusive")
    assert "look up service.test" in result.results["name"]["error"]["message"]
    assert result.json["arrived"] == []


def test_what_a_command_left_running_is_held_to_the_rule_too(project, evaluate):
    in_a_task(project, "await bash(arg)\nawait bash('touch go; while test -d /proc/$(cat pid); do sleep 0.02; done')")
    with_args(project, late=f"(until test -e go; do sleep 0.02; done; {tcp(OWN_V4)}) & echo $! > pid")
    result = evaluate()
    assert (result.only["status"], result.verdicts, result.json["arrived"]) == (
        "finished",
        {"late": "inconclusive"},
        [],
    )


def test_allow_network_lifts_the_rule(project, evaluate):
    with_args(project, v4=tcp(OWN_V4))
    result = evaluate("--allow-network")
    assert (result.verdicts, result.json["arrived"]) == ({"v4": "pass"}, [OWN_V4])
