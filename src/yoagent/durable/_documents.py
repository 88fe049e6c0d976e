"""Reads what a workflow holds, of any size, through one query. Queries never enter a history.

A document is lines of JSON, a header first. It comes in pages, and may grow but not change.

A worker that has not cached the workflow answers by replaying the history, and that includes events
which no workflow task has taken yet. What they lead to is a guess: the real task has another time,
and may find one more command. So such a worker first answers with only its place in the history. A
query waits for the tasks that were due when it was sent, so if the next finds the same place, what
it sees is real.
"""

import asyncio
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from temporalio import workflow
from temporalio.client import Client

from yoagent.durable._patience import explain_missing_codec, with_retries
from yoagent.durable._wire import PAGE, READ, decode, encode


class Read(Struct, kw_only=True, omit_defaults=True):
    what: Literal["status", "messages", "events", "request", "carry"]
    name: str = ""
    start: int = 0
    stop: int | None = None
    digest: str = ""
    offset: int = 0
    place: str = ""


class Header(Struct, kw_only=True, omit_defaults=True):
    """A conversation is a chain of workflow executions, each with its share of the lines."""

    execution: str
    previous: str | None = None
    start: int = 0
    """The number of the first line."""


def place() -> str:
    """How far this workflow has come in its history."""
    info = workflow.info()
    return f"{info.run_id}/{info.get_current_history_length()}"


def page(header: Header, lines: Iterable[bytes], offset: int) -> bytes:
    document = bytearray()
    for line in chain([encode(header)], lines):
        document += line + b"\n"
        if len(document) >= offset + PAGE:
            break
    return bytes(document[offset : offset + PAGE])


def parse(document: bytes) -> tuple[Header, list[bytes]]:
    header, *lines, _ = document.split(b"\n")
    return decode(header, Header), lines


async def read_page(client: Client, id: str, execution: str | None, what: Read) -> bytes:
    handle = client.get_workflow_handle(id, run_id=execution)
    while True:
        with explain_missing_codec():
            found: bytes | str | None = await with_retries(
                client, id, partial(handle.query, READ, encode(what))
            )
        if isinstance(found, bytes):
            return found
        if found:
            what = replace(what, place=found)
        else:
            await asyncio.sleep(0.1)  # it is still taking over from the previous execution


async def read(
    client: Client, id: str, execution: str | None, what: Read
) -> tuple[Header, list[bytes]]:
    document = latest = await read_page(client, id, execution, what)
    execution = decode(document.partition(b"\n")[0], Header).execution
    while len(latest) == PAGE:
        latest = await read_page(client, id, execution, replace(what, offset=len(document)))
        document += latest
    return parse(document)
