"""Runs inside a new, empty network namespace: gives it addresses, listens on them, and runs `smithers eval`.

Prints the report, and everything that reached an address other than loopback.
"""

import json
import socket
import subprocess
import sys
import threading
from pathlib import Path

OWN_V4, OWN_V6, PORT = "192.0.2.1", "2001:db8::1", 8080
arrived = []


def listen(family, kind, address, record):
    server = socket.socket(family, kind)
    server.bind(address)
    if kind == socket.SOCK_STREAM:
        server.listen()

    def serve():
        while True:
            (server.accept if kind == socket.SOCK_STREAM else lambda: server.recv(512))()
            arrived.extend([address[0]] * record)

    threading.Thread(target=serve, daemon=True).start()


def main():
    assert "lo" in dict(socket.if_nameindex()).values() and not subprocess.check_output(["ip", "-o", "addr"])
    for command in ("link set lo up", f"addr add {OWN_V4}/32 dev lo", f"addr add {OWN_V6}/128 dev lo nodad"):
        subprocess.run(["ip", *command.split()], check=True)
    # The resolver, too, must know no address but one of this namespace's own.
    Path("resolv.conf").write_text(f"nameserver {OWN_V4}\n")
    Path("nsswitch.conf").write_text("hosts: files dns\n")
    for name in ("resolv.conf", "nsswitch.conf"):
        subprocess.run(["mount", "--bind", name, f"/etc/{name}"], check=True)
    for host in ("127.0.0.1", "127.9.9.9", "::1", OWN_V4, OWN_V6):
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            listen(socket.AF_INET6 if ":" in host else socket.AF_INET, kind, (host, PORT), host in (OWN_V4, OWN_V6))
    listen(socket.AF_INET, socket.SOCK_DGRAM, (OWN_V4, 53), True)
    listen(socket.AF_UNIX, socket.SOCK_STREAM, "own.sock", False)
    command = [sys.executable, "-m", "smithers_tui", *sys.argv[1:]]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    print(json.dumps({**report, "arrived": arrived}))


if __name__ == "__main__":
    main()
