"""A throwaway PostgreSQL server with a clock of its own."""
import atexit
import contextlib
import functools
import itertools
import os
import re
import shutil
import signal
import struct
import tempfile
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

import psycopg

from harness.process import (UNPRIVILEGED, WORK, give_away, new_directory, run, spawn, wait_for)

INSTALL = os.environ.get("SNOWFLAKE_INSTALL")
EPOCH = datetime(2023, 1, 1, tzinfo=timezone.utc)
HOUR = 3600
YEAR = 365 * 24 * HOUR
_ports = itertools.count(5500)  # only socket names: nothing listens on TCP unless asked to


# psycopg has no classes for the extension's own SQLSTATEs.
NoLease, WrongClock, RestoredAhead = (
    psycopg.errors._sqlcodes.setdefault(code, type(name, (psycopg.OperationalError,), dict(sqlstate=code)))
    for code, name in [("55S01", "NoLease"), ("55S02", "WrongClock"), ("55S03", "RestoredAhead")])
Refused = psycopg.errors.ObjectNotInPrerequisiteState


def time_of(id):
    return EPOCH + timedelta(milliseconds=id >> 22)


def node_of(id):
    return id >> 12 & 1023


def assert_true_time(session):
    before = datetime.now(timezone.utc) - timedelta(milliseconds=1)
    assert before <= time_of(session.next_id()) <= datetime.now(timezone.utc)


def extension_folder():
    return Path(run((WORK / INSTALL / "bin/pg_config").resolve(), "--sharedir").stdout.strip()) / "extension"


def has_extension(name):
    return (extension_folder() / f"{name}.control").exists()


class Session(psycopg.Connection):
    def rows(self, query, *parameters):
        cursor = self.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else None

    def column(self, query, *parameters):
        return [row[0] for row in self.rows(query, *parameters)]

    def value(self, query, *parameters):
        (value,) = self.column(query, *parameters)
        return value

    def next_id(self):
        return self.value("SELECT snowflake_nextval()")

    def peak_kb(self):
        status = Path(f"/proc/{self.info.backend_pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    def plan(self, query, options="COSTS OFF"):
        return "\n".join(self.column(f"EXPLAIN ({options}) {query}"))

    def status(self, column):
        return self.value(f"SELECT {column} FROM snowflake_status")


@functools.cache
def template(bin):
    directory = new_directory()
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    run(*UNPRIVILEGED, bin / "initdb", "--no-sync", "--no-locale", "--data-checksums", "-EUTF8",
        "-Upostgres", "-Atrust", "--wal-segsize=1", directory / "data", cwd=directory)
    with open(directory / "data/postgresql.conf", "a") as conf:
        conf.write("include 'test.conf'\n")
    return directory / "data"


class Cluster:
    """Settings are keywords: snowflake_node_id=1 stands for snowflake.node_id = 1."""

    def __init__(self, install=INSTALL, copy_of=None, real_clock=False, host="testhost", **settings):
        self.install = install
        self.bin = (WORK / install / "bin").resolve()
        self.home = new_directory()
        self.data = self.home / "data"
        self.process = None
        self.sessions = []
        self.environment = dict(os.environ, ASAN_OPTIONS="detect_leaks=0")
        preload = os.environ.get("SNOWFLAKE_SANITIZER", "")
        if not real_clock:
            self.environment["SNOWFLAKE_CLOCK"] = str(self.home / "clock")
            preload += f" {WORK}/clock_shim.so"
            (self.home / "clock").write_bytes(bytes(48))
            give_away(self.home / "clock")
            self.set_host_name(host)
        self.environment["LD_PRELOAD"] = preload
        run("cp", "-a", copy_of or template(self.bin), self.data)

        # The WAL writer is slow, so that only a flush gets a record out before a crash.
        self.settings = dict(
            listen_addresses="", unix_socket_directories=self.home, port=next(_ports), fsync="off",
            shared_buffers="16MB", max_connections=40, wal_writer_delay="10s", autovacuum="off",
            timezone="UTC", jit="off", wal_keep_size="64MB", test_reloads=0)
        self.configure(**settings)

    @property
    def port(self):
        return self.settings["port"]

    def configure(self, **settings):
        self.settings.update(settings)
        with open(self.data / "test.new", "w") as conf:
            for name, value in self.settings.items():
                if name.startswith(("snowflake_", "test_")):
                    name = name.replace("_", ".", 1)
                if value is not None:
                    conf.write(f"{name} = '{value}'\n")
        give_away(self.data / "test.new").rename(self.data / "test.conf")

    def reload(self, **settings):
        reloads = self.settings["test_reloads"] + 1
        self.configure(test_reloads=reloads, **settings)
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.value("SHOW test.reloads") == str(reloads))

    def control(self, first, *values):
        """Sets consecutive fields of the struct in clock_shim.c."""
        with open(self.home / "clock", "r+b", buffering=0) as file:
            file.seek(8 * first)
            file.write(struct.pack(f"{len(values)}q", *values))

    def set_clock(self, offset=0, frozen=False, flush_seconds=0):
        """Runs the clock so many seconds from the true time, or stops it there."""
        offset = int(offset * 1e9)
        self.control(0, offset, time.time_ns() + offset if frozen else 0, int(flush_seconds * 1e9))

    def stop_clock_at(self, nanoseconds):
        self.control(1, nanoseconds)

    def set_lookups(self, seconds):
        """How long the name server takes. With None, it is down."""
        self.control(3, -1 if seconds is None else int(seconds * 1e9))

    def set_host_name(self, name):
        self.control(6, *struct.unpack("8q", name.encode().ljust(64, b"\0")))

    def flushes(self):
        return struct.unpack_from("6q", (self.home / "clock").read_bytes())[4]

    def lookups(self):
        return struct.unpack_from("6q", (self.home / "clock").read_bytes())[5]

    def status(self, column, dbname="postgres"):
        return self.value(f"SELECT {column} FROM snowflake_status", dbname=dbname)

    def switch_to(self, install):
        """Restarts on another build."""
        self.stop()
        self.install, self.bin = install, (WORK / install / "bin").resolve()
        return self.start()

    def offline_tool(self, name, *arguments):
        """Runs a program that works on data directories, as their owner."""
        return run(*UNPRIVILEGED, self.bin / name, *arguments, cwd=self.home).stdout

    def launch(self):
        self.process = spawn(self.home / "log", self.bin / "postgres", "-D", self.data,
                             env=self.environment)

    def wait_until_up(self):
        def answers():
            assert self.process.poll() is None, self.log()
            return self.value("SELECT true")
        wait_for(answers, ignoring=psycopg.OperationalError)
        return self

    def start(self):
        self.launch()
        return self.wait_until_up()

    def stop(self, immediate=False):
        if self.process:
            self.process.send_signal(signal.SIGQUIT if immediate else signal.SIGINT)
            self.process.wait(60)
            self.process = None

    def restart(self, immediate=False):
        self.stop(immediate)
        return self.start()

    def kill(self, pid):
        """Crashes one of the server's processes, and waits for the recovery."""
        crashes = self.log().count("reinitializing")
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: self.log().count("reinitializing") > crashes)
        self.wait_until_up()

    def signal_all(self, number):
        pid = self.process.pid
        os.kill(pid, number)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            try:
                os.kill(int(child), number)
            except ProcessLookupError:
                pass

    def destroy(self):
        if self.process and self.process.poll() is None:
            self.signal_all(signal.SIGCONT)
        self.stop(immediate=True)
        for session in self.sessions:
            session.close()
        shutil.rmtree(self.home, ignore_errors=True)

    def log(self):
        return (self.home / "log").read_text(errors="replace")

    def dsn(self, dbname="postgres", user="postgres"):
        return f"host={self.home} port={self.port} dbname={dbname} user={user}"

    def open(self, dbname="postgres", user="postgres", **options):
        return Session.connect(self.dsn(dbname, user), autocommit=True, **options)

    def connect(self, *arguments, **options):
        """A session that stays open until the cluster goes."""
        self.sessions.append(self.open(*arguments, **options))
        return self.sessions[-1]

    def sql(self, query, *parameters, dbname="postgres"):
        with self.open(dbname) as session:
            return session.rows(query, *parameters)

    def value(self, query, *parameters, dbname="postgres"):
        return self.sql(query, *parameters, dbname=dbname)[0][0]

    def next_id(self, dbname="postgres"):
        return self.value("SELECT snowflake_nextval()", dbname=dbname)

    def add_database(self, name, owner="postgres"):
        self.sql(f"CREATE DATABASE {name} OWNER {owner}")
        session = self.connect(name, owner)
        session.execute("CREATE EXTENSION snowflake")
        return session

    def client_environment(self, dbname="postgres", user="postgres"):
        return dict(os.environ, PGHOST=str(self.home), PGPORT=str(self.port), PGDATABASE=dbname,
                    PGUSER=user, PATH=f"{self.bin}:{os.environ['PATH']}")

    def tool(self, name, *arguments, dbname="postgres", user="postgres", **options):
        return run(self.bin / name, *arguments, env=self.client_environment(dbname, user),
                   **options).stdout

    def psql(self, script, **options):
        return self.tool("psql", "-XAtq", "-vON_ERROR_STOP=1", input=script, **options)

    def dump(self, *arguments, **options):
        lines = self.tool("pg_dump", *arguments, **options).splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith(("\\restrict", "\\unrestrict")))

    def backup(self, *arguments, **settings):
        """A stopped copy, made while this server runs. With "-R" it is a standby."""
        folder = self.home / "backup"
        self.offline_tool("pg_basebackup", "--no-sync", "--checkpoint=fast", "-d", self.dsn(), "-D",
                          folder, *arguments)
        copy = self.copy(folder, **settings)
        shutil.rmtree(folder)
        return copy

    def copy(self, folder=None, **settings):
        """A stopped server with these settings, on a copy of the folder or of the data directory."""
        inherited = {name: value for name, value in self.settings.items()
                     if name not in ("port", "unix_socket_directories")}
        return Cluster(self.install, folder or self.data, **{**inherited, **settings})

    def restore(self, backup):
        """Stops, and puts the files of that stopped server in place of its own."""
        self.stop()
        self.data.rename(tempfile.mkdtemp(dir=self.home))  # and so its inode is not used again
        run("cp", "-a", backup.data, self.data)
        self.configure()
        return self

    def rewind_to_follow(self, primary):
        primary.sql("CHECKPOINT")
        self.offline_tool("pg_rewind", "--no-sync", "-R", "-D", self.data, "--source-server",
                          primary.dsn())
        primary.sql("CHECKPOINT")  # this server needs WAL that the slow WAL writer has yet to flush
        self.configure()
        return self.start()

    def flushed_lsn(self):
        return self.value("SELECT pg_current_wal_flush_lsn()::text")

    def wal_since(self, lsn, *options):
        return self.tool("pg_waldump", "-p", self.data / "pg_wal", "-s", lsn, "-e", self.flushed_lsn(),
                         *options)

    def wait_for_replay(self, primary):
        lsn = primary.flushed_lsn()
        wait_for(lambda: self.value("SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", lsn))

    def promote(self):
        # Not pg_promote(true), whose wait would take the time from the moved clock.
        self.sql("SELECT pg_promote(false)")
        wait_for(lambda: not self.value("SELECT pg_is_in_recovery()"))


@contextlib.contextmanager
def data_directory_with(statements):
    """For servers to be copies of, which is quicker than running the statements in each."""
    server = Cluster()
    try:
        server.start().sql(statements)
        server.stop()
        yield server.data
    finally:
        server.destroy()
