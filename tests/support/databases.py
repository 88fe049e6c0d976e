"""Both kinds of store. PostgreSQL is a real server that listens on a private socket only."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest


def open_store(address):
    from yoagent.stores import PostgresStore, SqliteStore

    return PostgresStore(address) if address.startswith("host=") else SqliteStore(address)


def connect(address):
    """A connection of the database's own driver, which commits each statement."""
    if address.startswith("host="):
        import psycopg

        return psycopg.connect(address, autocommit=True)
    import sqlite3

    return sqlite3.connect(address, isolation_level=None, timeout=30)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """The address of an empty database."""
    if request.param == "sqlite":
        return str(tmp_path / "chats.db")
    return request.getfixturevalue("postgres")


@pytest.fixture
def postgres(postgres_server):
    schema = f"test_{secrets.token_hex(6)}"
    with connect(postgres_server) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    return f"{postgres_server} options=-csearch_path={schema}"


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg_pool", reason="the postgres extra is not installed")
    if sys.platform == "win32":
        pytest.skip("not on Windows: the test server listens on a Unix socket")
    debian = Path("/usr/lib/postgresql").glob("*/bin/postgres")
    if not (found := shutil.which("postgres") or max(debian, default=None)):
        pytest.skip("PostgreSQL is not installed")
    programs = Path(found).resolve().parent
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)  # PGHOSTADDR, say, would lead to a developer's own server
        options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # which PostgreSQL refuses
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        initdb = [programs / "initdb", "data", "-U", "test", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*initdb, "--no-locale", "--no-sync"], check=True, **options)
        address = f"host={folder} port=5432 user=test dbname=postgres"
        command = [programs / "postgres", "-D", "data", "-k", folder, "-h", "", "-c", "fsync=off"]
        with subprocess.Popen(command, **options) as server:
            try:
                wait_for(server, address)
                yield address
            finally:
                server.send_signal(signal.SIGINT)


def wait_for(server, address):
    import psycopg

    deadline = time.monotonic() + 60
    while True:
        try:
            return psycopg.connect(address).close()
        except psycopg.OperationalError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
