"""Puts the calling thread, and every process that it starts, under the kernel's rules. Linux only."""

import ctypes
import errno
import socket
from collections.abc import Sequence
from pathlib import Path

from landlockpy import AccessFS, AccessNet, Ruleset, Scope
from seccompy import ArgCond, CmpOp, Filter, FilterFlag
from seccompy.notify import Listener

from smithers_tui.engine.tools.sandbox import DEVICES

_PR_SET_CHILD_SUBREAPER = 36
_TO_FILE = AccessFS.WRITE_FILE | AccessFS.TRUNCATE
_DEVICE_NODES = AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK
_TO_FOLDER = (_TO_FILE | AccessFS.REFER | AccessFS.REMOVE_DIR | AccessFS.REMOVE_FILE) | (
    AccessFS.MAKE_DIR | AccessFS.MAKE_REG | AccessFS.MAKE_SYM | AccessFS.MAKE_SOCK | AccessFS.MAKE_FIFO
)
# Process pools need their semaphores, which live here.
_SHARED_MEMORY = "/dev/shm"
_TERMINALS = ("/dev/ptmx", "/dev/pts")


def adopt_orphans() -> None:
    """A daemon that leaves its parent and session becomes this process's child, and so can be found and ended."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def confine_writes(writable: Sequence[str]) -> None:
    with Ruleset(handled_fs=_TO_FOLDER | _DEVICE_NODES, handled_net=AccessNet.NONE, scoped=Scope.SIGNAL) as rules:
        for paths, rights in (((*writable, _SHARED_MEMORY), _TO_FOLDER), ((*DEVICES, *_TERMINALS), _TO_FILE)):
            for path in filter(Path.exists, map(Path, paths)):
                rules.allow_path(path, rights)
        rules.restrict()


def confine_network() -> Listener:
    """Every call that names a destination now waits for the listener's answer, and other ways out are shut."""
    rules = Filter(flags=FilterFlag.NEW_LISTENER)
    for call in ("connect", "sendmsg", "sendmmsg"):
        rules.notify(call)
    rules.notify("sendto", args=[(4, CmpOp.NE, 0)])
    for family in (socket.AF_UNIX, socket.AF_NETLINK):
        rules.allow("socket", args={0: family})
    for family in (socket.AF_INET, socket.AF_INET6):
        for kind, protocol in ((socket.SOCK_STREAM, socket.IPPROTO_TCP), (socket.SOCK_DGRAM, socket.IPPROTO_UDP)):
            for number in (0, protocol):
                plain: list[ArgCond] = [(0, CmpOp.EQ, family), (1, CmpOp.MASKED_EQ, kind, 0xF), (2, CmpOp.EQ, number)]
                rules.allow("socket", args=plain)
        # Programs that try multipath TCP first, as Go's do, expect to be refused and then use plain TCP.
        rules.errno("socket", errno.EPROTONOSUPPORT, args={0: family, 2: socket.IPPROTO_MPTCP})
        rules.notify("socket", args={0: family})
    rules.errno("socket", errno.EAFNOSUPPORT)
    rules.errno("io_uring_setup", errno.ENOSYS)
    listener = rules.load()
    assert listener
    return listener
