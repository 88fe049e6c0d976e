"""Gets a spec from a path, text, a dict or a URL."""

import asyncio
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from yoagent import ConfigError, NetworkError
from yoagent._support import paths
from yoagent._support.http import normal_origin
from yoagent.toolkits._openapi._http import exchange, shown_url
from yoagent.toolkits._openapi._parsing import MAX_BYTES, parse, plain_copy
from yoagent.toolkits._openapi._spec import Spec
from yoagent.transport import Request, Transport

Source = str | bytes | os.PathLike[str] | Mapping[str, Any]
Needs = Callable[[Spec], Iterator[str]]
"""Gives the addresses of the other documents to load. With none, no other is loaded."""

_MARKS_OF_TEXT = (": ", '":', "\0")  # a key of YAML or JSON, and what no path can hold


def read_spec(source: Source, needs: Needs | None) -> Spec:
    name, path = "The spec", Path("spec")  # text has its references read from the working folder
    if isinstance(source, Mapping):
        root = plain_copy(source, name)
    elif isinstance(source, bytes):
        root = parse(source, name)
    elif isinstance(source, str) and _is_text(source):
        root = parse(source.encode(errors="surrogatepass"), name)  # which `parse` then refuses
    elif isinstance(source, str) and source.startswith(("http://", "https://")):
        raise ConfigError("To load a spec from a URL, use `await openapi_tools_from_url(url)`.")
    else:
        name, path = os.fspath(source), Path(source).expanduser()
        root = _read_file(path)
    try:
        path = path.absolute()
    except FileNotFoundError:  # the working folder has been deleted, so it holds no references
        path = Path(os.devnull, path)
    spec = Spec(root, name, path.as_uri())
    for address in _addresses(spec, needs):
        try:
            document = _read_file(_path_of(address))
        except ConfigError as error:
            document = error
        spec.add(address, document)
    return spec


def _is_text(source: str) -> bool:
    """Whether a string is the document itself, and not its path or URL."""
    looks_so = not source.strip() or any(mark in source for mark in _MARKS_OF_TEXT)
    return "\n" in source or (looks_so and not os.path.exists(source))


def _path_of(address: str) -> Path:
    if not address.startswith("file:///"):
        raise ConfigError(f"{address} is not a file. openapi_tools_from_url follows such links.")
    return Path(paths.from_file_uri(address))


def _read_file(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return parse(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None


async def fetch_spec(
    url: str, headers: Mapping[str, str], transport: Transport, timeout: float, needs: Needs | None
) -> Spec:
    async def fetch(address: str) -> Any:
        sent = dict(headers) if normal_origin(address) == normal_origin(url) else {}
        request, name = Request(method="GET", url=address, headers=sent), shown_url(address)
        try:
            async with asyncio.timeout(timeout):
                reply = await exchange(transport, request, MAX_BYTES + 1)
        except TimeoutError:
            raise ConfigError(f"{name} did not send the spec within {timeout:g} s.") from None
        except NetworkError as error:
            raise ConfigError(f"Cannot load {name}: {error}") from None
        if reply.status // 100 != 2:
            moved = reply.headers.get("location", "").partition("?")[0]
            fix = f"It points to {moved}" if moved else "Check the URL and spec_headers"
            raise ConfigError(f"Cannot load {name}: the status was {reply.status}. {fix}.")
        return parse(reply.body, name)

    url = url.partition("#")[0]
    spec = Spec(await fetch(url), shown_url(url), url)
    for address in _addresses(spec, needs):
        try:
            document = await fetch(address)
        except ConfigError as error:
            document = error
        spec.add(address, document)
    return spec


def _addresses(spec: Spec, needs: Needs | None) -> Iterator[str]:
    if needs:
        spec.add(spec.address, spec.root)
        yield from needs(spec)
