"""What this machine can hold a command with."""

import subprocess
import sys
from collections.abc import Sequence
from functools import cache

LANDLOCK = "Landlock and seccomp"
SEATBELT = "sandbox-exec"
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty")
_SEATBELT_NETWORK = """
(deny network-outbound (with send-signal SIGSYS))
(allow network-outbound (remote ip "localhost:*") (remote unix-socket))
(deny network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
"""


@cache
def mechanism() -> str | None:
    """The name of what enforces the rules for `bash` here, or None if nothing can."""
    if sys.platform == "linux":
        import landlockpy
        import seccompy

        try:
            return (
                LANDLOCK if landlockpy.supported() and seccompy.action_supported(seccompy.Action.USER_NOTIF) else None
            )
        except OSError:
            return None
    else:
        try:
            probe = subprocess.run(under_seatbelt(["/usr/bin/true"], ["/tmp"], offline=True), capture_output=True)
        except OSError:
            return None
        return SEATBELT if probe.returncode == 0 else None


def under_seatbelt(command: Sequence[str], writable: Sequence[str], *, offline: bool) -> list[str]:
    """The command, wrapped for macOS. Paths go in as parameters, so that none is ever read as part of the profile."""
    places = [f'(subpath (param "W{index}"))' for index in range(len(writable))]
    places += ['(subpath "/dev/fd")', *(f'(literal "{device}")' for device in DEVICES)]
    profile = f"(version 1) (allow default) (deny file-write*) (allow file-write* {' '.join(places)})"
    parameters = [word for index, path in enumerate(writable) for word in ("-D", f"W{index}={path}")]
    return ["/usr/bin/sandbox-exec", *parameters, "-p", profile + _SEATBELT_NETWORK * offline, *command]
