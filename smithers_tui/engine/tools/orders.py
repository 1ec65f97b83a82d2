"""What a runner and the keeper of a command say to each other."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

ALL_DEAD = b"dead"
"""A keeper's last bytes, unless it was killed itself."""


class Order(NamedTuple):
    """`timeout` is seconds. With `writable` and `offline`, Linux holds the command to those rules."""

    command: Sequence[str]
    folder: str
    environment: Mapping[str, str]
    timeout: float
    max_bytes: int
    stdin: str = ""
    separate_errors: bool = False
    writable: Sequence[str] = ()
    offline: bool = False


class Ending(NamedTuple):
    """`problem` is "timeout", "denied", "missing", "invalid", "unconfined" or "resources", or empty after an exit.

    `size` counts the bytes of the whole output. With `lingering`, something that the command started still runs.
    """

    problem: str = ""
    detail: str = ""
    code: int = 0
    output: str = ""
    size: int = 0
    errors: str = ""
    lingering: bool = False
