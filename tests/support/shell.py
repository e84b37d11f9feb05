"""Runs `covey` as a user does."""

import json
import subprocess
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "tests" / "reference"
COVEY = [sys.executable, "-m", "covey.cli"]


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COVEY, *map(str, arguments)], **pipes, **options)


def covey(*arguments, **options):
    return subprocess.run([*COVEY, *map(str, arguments)], capture_output=True, text=True, **options)


def covey_json(*arguments, **options):
    done = covey(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(*arguments, **options):
    """The one message of a command that must fail."""
    done = covey(*arguments, **options)
    assert done.returncode != 0 and done.stdout == "" and "Traceback" not in done.stderr, done.stderr
    return done.stderr.strip().splitlines()[-1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def nodes_of(pid=None):
    """The node processes that a process has started, by agent."""
    children = [(child, child.cmdline()) for child in psutil.Process(pid).children(recursive=True) if alive(child)]
    return {int(words[-1]): child for child, words in children if "--launched" in words}
