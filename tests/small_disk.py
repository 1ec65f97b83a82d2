"""Runs inside a new mount namespace: makes the working folder a small disk, and does what each line of stdin asks.

A line is a JSON list: the name of one of the functions below, then its arguments.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from io import BytesIO, TextIOWrapper
from pathlib import Path

from smithers_tui.cli import main


def leave_free(size):
    Path("filler").unlink(missing_ok=True)
    if size is not None:
        Path("filler").write_bytes(bytes(shutil.disk_usage(".").free - size))


def remount(mode):
    subprocess.run(["mount", "-o", f"remount,bind,{mode}", Path.cwd()], check=True)


def read(name):
    return Path(name).read_text()


def smithers(*arguments):
    streams = [TextIOWrapper(BytesIO(), write_through=True) for _ in range(2)]
    with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
        code = main.run(list(arguments))
    return [code, *(stream.buffer.getvalue().decode() for stream in streams)]


def serve(project, folder):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "none", folder], check=True)
    shutil.copytree(project, folder, dirs_exist_ok=True)
    os.chdir(folder)
    tempfile.tempdir = folder
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(globals()[name](*arguments)), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
