"""Decides, call by call, where a confined command may send: to this machine's loopback, and nowhere else.

Names are part of the network. A resolver's connection is swapped for one to a stand-in that knows only
`*.localhost`, since a real name server, even one on loopback, would pass the question on.
"""

import errno
import ipaddress
import os
import socket
import struct
from contextlib import suppress

from seccompy import SeccompError, syscall_name
from seccompy.notify import AddFdFlag, Listener, Notification, RespFlag

DNS_PORT = 53
_MESSAGE_SIZE = 64  # of a struct mmsghdr, which starts with its destination and that destination's length
_MAX_MESSAGES = 1024
_LOOPBACK_RECORDS = {1: socket.inet_aton("127.0.0.1"), 28: socket.inet_pton(socket.AF_INET6, "::1")}
Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Denied(Exception):
    """The message says what the command tried to do."""


class Gate:
    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.resolver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.resolver.bind(("127.0.0.1", 0))

    def answer_call(self) -> None:
        """A denied call is left waiting, so that the command is ended before it can act on the refusal."""
        # The caller may be killed or interrupted at any point, and then there is no one to answer.
        with suppress(SeccompError):
            call = self.listener.recv()
            try:
                self._decide(call)
            except Denied:
                if self.listener.valid(call.id):
                    raise

    def _decide(self, call: Notification) -> None:
        name = syscall_name(call.nr)
        if name == "socket":
            raise Denied("open a socket that is neither TCP nor UDP")
        try:
            destinations = _destinations(name, call)
        except PermissionError:
            raise Denied("send from a process that hides its memory") from None
        except (OSError, OverflowError, struct.error):
            self.listener.respond(call.id, error=errno.EFAULT)
            return
        for address, port in destinations:
            if port == DNS_PORT and name == "connect":
                self._connect_to_resolver(call)
                return
            if port == DNS_PORT or not (address.is_loopback or address.is_unspecified):
                raise Denied(f"reach {address} port {port}")
        self.listener.respond(call.id, flags=RespFlag.CONTINUE)

    def _connect_to_resolver(self, call: Notification) -> None:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
            client.connect(self.resolver.getsockname())
            client.setblocking(False)
            self.listener.addfd(
                call.id, client.fileno(), flags=AddFdFlag.SETFD, newfd=call.args[0], newfd_flags=os.O_CLOEXEC
            )
        self.listener.respond(call.id)

    def answer_query(self) -> None:
        query, client = self.resolver.recvfrom(4096)
        labels, at = [], 12
        while at < len(query) and query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode("ascii", "replace").lower())
            at += 1 + query[at]
        if "localhost" not in labels:
            raise Denied(f"look up {'.'.join(labels) or 'a name'}")
        # With a search domain after "localhost", the name does not exist, and the resolver moves on to the bare one.
        known, kind = labels[-1] == "localhost", int.from_bytes(query[at + 1 : at + 3])
        data = _LOOPBACK_RECORDS.get(kind) if known else None
        header = query[:2] + struct.pack("!5H", 0x8580 if known else 0x8583, 1, bool(data), 0, 0)
        record = struct.pack("!3HIH", 0xC00C, kind, 1, 0, len(data)) + data if data else b""
        self.resolver.sendto(header + query[12 : at + 5] + record, client)


def _destinations(name: str | None, call: Notification) -> list[tuple[Address, int]]:
    """The internet addresses that a call names, read from the caller's memory."""
    memory = os.open(f"/proc/{call.pid}/mem", os.O_RDONLY)
    try:
        if name in ("connect", "sendto"):
            places = [call.args[1:3] if name == "connect" else call.args[4:6]]
        else:
            count = 1 if name == "sendmsg" else min(call.args[2] & 0xFFFFFFFF, _MAX_MESSAGES)
            starts = range(call.args[1], call.args[1] + count * _MESSAGE_SIZE, _MESSAGE_SIZE)
            places = [struct.unpack("PI", os.pread(memory, 12, start)) for start in starts]
        raw = [os.pread(memory, min(length & 0xFFFFFFFF, 28), pointer) for pointer, length in places if pointer]
    finally:
        os.close(memory)
    return [found for data in raw if (found := _internet_address(data, connecting=name == "connect"))]


def _internet_address(data: bytes, *, connecting: bool) -> tuple[Address, int] | None:
    if len(data) < 8:
        return None
    family, port = struct.unpack_from("H", data)[0], int.from_bytes(data[2:4])
    # No family at all undoes a connection, but a send takes it for IPv4.
    if family == socket.AF_INET or (family == socket.AF_UNSPEC and not connecting):
        return ipaddress.IPv4Address(data[4:8]), port
    if family == socket.AF_INET6 and len(data) >= 24:
        address = ipaddress.IPv6Address(data[8:24])
        return address.ipv4_mapped or address, port
    return None
