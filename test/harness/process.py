"""Child processes that cannot outlive their parent, and waiting for things to happen."""
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from unittest import SkipTest

ROOT = Path(__file__).resolve().parents[2]
WORK = Path(os.environ["SNOWFLAKE_WORK"])
TOOLS = WORK / "tools/usr"
LEFT_OUT = os.environ.get("SNOWFLAKE_LEFT_OUT")  # a file that lists the tests that would fetch a tool

# PostgreSQL refuses to run as root.
AS_ROOT = os.geteuid() == 0
UNPRIVILEGED = ["setpriv", "--pdeathsig=QUIT"] + (
    ["--reuid=nobody", "--regid=nogroup", "--clear-groups"] if AS_ROOT else [])

# Nothing in the caller's environment may point a client at another server.
for name in [name for name in os.environ if name.startswith("PG")]:
    del os.environ[name]


def give_away(path):
    if AS_ROOT:
        shutil.chown(path, "nobody", "nogroup")
    return path


def new_directory():
    return give_away(Path(tempfile.mkdtemp(dir=WORK)))


def run(*command, check=True, **options):
    result = subprocess.run([str(word) for word in command], text=True, capture_output=True,
                            **options)
    assert not check or result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result


def need(tool):
    """Fetches what scripts/fetch knows by that name, unless that has been done, or skips the test."""
    if LEFT_OUT:
        raise SkipTest(f"needs to fetch {tool}")
    if not (WORK / "fetched" / tool).exists():
        result = run(ROOT / "scripts/fetch", tool, check=False)
        if result.returncode == 77:
            raise SkipTest(result.stderr.strip())
        assert result.returncode == 0, result


def spawn(log, *command, **options):
    """Call from the main thread: the child ends with the thread that started it."""
    with open(log, "a") as output:
        return subprocess.Popen([*UNPRIVILEGED, *map(str, command)], stdin=subprocess.DEVNULL,
                                stdout=output, stderr=output, cwd=log.parent,
                                start_new_session=True, **options)


_reserved = []


def free_port():
    """Stays bound, so that no other process is given it; a server with SO_REUSEADDR can listen."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _reserved.append(holder)
    return holder.getsockname()[1]


def wait_for(condition, ignoring=(), timeout=60):
    """Returns the condition's first true value. The timeout only guards against a hang."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if value := condition():
                return value
            last = value
        except ignoring as error:
            last = error
        assert time.monotonic() < deadline, f"gave up waiting; last: {last!r}"
        time.sleep(0.02)
