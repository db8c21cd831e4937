"""A psql session on the server that the environment names."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
RELEASE = "60dbf1b87d70e7ce957392d8022534a4684c1f37"  # 0.1.0
DATABASE = "wm_bench"
END = "-- end of answer --"

# Both sides get one process, and room for the largest hash table. Scans read in arrival order.
SETTINGS = ("-c max_parallel_workers_per_gather=0 -c work_mem=256MB -c synchronize_seqscans=off"
            " -c client_min_messages=warning -c timezone=UTC")
ENVIRONMENT = {**os.environ, "PGOPTIONS": SETTINGS}


class BenchError(Exception):
    """A statement failed, or a result was wrong."""


class Session:
    """Ends at its first error. "wrapper" is a command that runs psql."""

    def __init__(self, database: str = DATABASE, wrapper: Sequence[str] = ()) -> None:
        self.process = subprocess.Popen(
            [*wrapper, "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-d", database], env=ENVIRONMENT,
            text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        self.pid = self.number("SELECT pg_backend_pid()")

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(BrokenPipeError):
            self.input.close()
        self.output.close()
        self.process.wait()

    def run(self, script: str) -> str:
        """What psql prints for the script. Its last semicolon may be left out."""
        with contextlib.suppress(BrokenPipeError):
            self.input.write(f"{script}\n;\n\\echo '{END}'\n")
            self.input.flush()
        answer = ""
        for line in self.output:
            if line == END + "\n":
                return answer.strip()
            answer += line
        raise BenchError(f"{answer.strip()[-2000:]}\nin: {script.strip()[:500]}")

    def number(self, query: str) -> int:
        return int(self.run(query))

    def seconds(self, script: str) -> float:
        began = time.perf_counter()
        self.run(script)
        return time.perf_counter() - began

    def wait_for(self, query: str, pause: float = 0.01) -> None:
        """Repeats the query until it returns true."""
        deadline = time.monotonic() + 120
        while self.run(query) != "t":
            if time.monotonic() > deadline:
                raise BenchError(f"waited two minutes for: {query}")
            time.sleep(pause)


def other_server(setting: str, *environment: str) -> Session:
    """A session on a second throwaway server, which ends with it."""
    with_server = TOP / "tools" / "with-server"
    return Session("watermark", ["env", *environment, str(with_server), "--durable", "-c", setting,
                                 "env", f"PGOPTIONS={SETTINGS}"])


@contextlib.contextmanager
def scratch_database() -> Iterator[Session]:
    with Session("postgres") as admin:
        admin.run(f"DROP DATABASE IF EXISTS {DATABASE} (FORCE); CREATE DATABASE {DATABASE}")
    try:
        with Session() as db:
            db.run("CREATE EXTENSION watermark")
            yield db
    finally:
        with contextlib.suppress(BenchError), Session("postgres") as admin:
            admin.run(f"DROP DATABASE {DATABASE} (FORCE)")


@contextlib.contextmanager
def released_server() -> Iterator[Session]:
    """A session on a throwaway server that has the last release, which is built from git."""
    # Our own server's pg_config is a copy that leads to no headers.
    path = os.environ["PATH"].replace(os.environ["WM_BINDIR"] + ":", "")
    script = 'git -C "$0" archive "$1" | tar -x && chmod 755 . && tools/private-install install'
    with tempfile.TemporaryDirectory() as tree:
        built = subprocess.run(["bash", "-o", "pipefail", "-c", script, TOP, RELEASE], cwd=tree,
                               env={**os.environ, "PATH": path}, capture_output=True, text=True)
        if built.returncode != 0:
            raise BenchError(f"could not build the last release from git:\n{built.stderr}")
        with other_server("fsync=on", f"WM_BINDIR={built.stdout.strip()}") as db:
            yield db
