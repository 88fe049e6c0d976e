"""Gemini's own tools in a reply: their parts, and the metadata that comes beside the parts."""

from collections.abc import Iterator

from msgspec.structs import replace

from yoagent.messages import Citation, ServerToolResult
from yoagent.wire import (
    STANDS_ALONE,
    Json,
    Reply,
    ServerCallDraft,
    TextDraft,
    WholeBlock,
    objects_in,
    string_or_none,
)

_NAMES = {
    "GOOGLE_SEARCH_WEB": "web_search",
    "URL_CONTEXT": "web_fetch",
    "FILE_SEARCH": "file_search",
}


class ServerWork:
    """Collects what the server's tools did. Before Gemini 3, only the metadata tells of most."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._waiting: list[ServerCallDraft] = []
        self._results: dict[str, WholeBlock] = {}  # each tool's latest
        self._chunks: list[Json] = []
        self._supports: list[Json] = []
        self._recited: list[Json] = []
        self._queries: dict[str, None] = {}
        self._fetched: dict[str, str] = {}  # each URL's status
        self._result_metadata: Json = {STANDS_ALONE: True}

    def add_call(self, kind: str, call: Json, metadata: Json) -> None:
        """Add an `executableCode` or `toolCall` part. It goes back even if it gets no result."""
        if kind == "toolCall":
            name, arguments = _name_of(call), next(iter(objects_in(call.get("args"))), {})
            if name == "web_search":
                self._note_queries(arguments.get("queries"))
        else:
            arguments = {key: value for key, value in call.items() if key != "id"}
            # Gemini 2.5 shows a file search as code.
            is_search = str(call.get("code")).startswith("print(file_search.query(")
            name = "file_search" if is_search else "code_execution"
        draft = self._reply.open_server_call(string_or_none(call.get("id")), name)
        draft.arguments, draft.metadata = arguments, metadata | {STANDS_ALONE: True}
        draft.start()
        self._waiting.append(draft)

    def add_result(self, kind: str, result: Json, metadata: Json) -> None:
        """Add a `codeExecutionResult` or `toolResponse` part."""
        name = _name_of(result) if kind == "toolResponse" else "code_execution"
        outcome = string_or_none(result.get("outcome")) or "OUTCOME_OK"
        has_failed = outcome != "OUTCOME_OK"
        call = self._take_call(name, string_or_none(result.get("id")))
        self._results[name] = self._reply.add_server_result(
            call.id if call else string_or_none(result.get("id")) or "",
            string_or_none(result.get("output")) or (outcome if has_failed else ""),
            name=name,
            is_error=has_failed,
            metadata=metadata | {STANDS_ALONE: True},
        )

    def note_grounding(self, metadata: object) -> None:
        for it in objects_in(metadata):
            # A later event has only the new chunks, or else repeats the earlier ones too.
            chunks, known = objects_in(it.get("groundingChunks")), self._chunks
            self._chunks = chunks if chunks[: len(known)] == known else known + chunks
            self._supports += objects_in(it.get("groundingSupports"))
            self._note_queries(it.get("webSearchQueries"))
            for entry_point in objects_in(it.get("searchEntryPoint")):
                self._result_metadata["search_entry_point"] = entry_point.get("renderedContent")

    def note_fetches(self, metadata: object) -> None:
        for it in objects_in(metadata):
            for page in objects_in(it.get("urlMetadata")):
                if url := string_or_none(page.get("retrievedUrl")):
                    self._fetched[url] = str(page.get("urlRetrievalStatus"))

    def note_recitations(self, metadata: object) -> None:
        """Passages that the model quoted at length from what it was trained on."""
        for it in objects_in(metadata):
            self._recited += objects_in(it.get("citationSources") or it.get("citations"))

    def finish(self) -> None:
        """Add what the metadata told, now that the text is complete."""
        if not (self._chunks or self._queries or self._fetched or self._recited):
            return
        pages = [_source_of(chunk) for chunk in self._chunks if "retrievedContext" not in chunk]
        files = [_source_of(chunk) for chunk in self._chunks if "retrievedContext" in chunk]
        if self._queries:
            self._reply.bill.web_searches = len(self._queries)
            self._complete_result("web_search", {"queries": list(self._queries)}, pages)
        if self._fetched:
            self._complete_fetch_result()
        if files:
            self._complete_result("file_search", {}, files)
        self._reply.cite(dict.fromkeys(self._citations()))

    def _note_queries(self, queries: object) -> None:
        for query in queries if isinstance(queries, list) else ():
            if text := string_or_none(query):
                self._queries[text] = None

    def _take_call(self, name: str, call_id: str | None = None) -> ServerCallDraft | None:
        for call in self._waiting:
            is_match = call.id == call_id if call_id else call.name == name
            if is_match:
                self._waiting.remove(call)
                return call
        return None

    def _complete_fetch_result(self) -> None:
        failed = {url: it for url, it in self._fetched.items() if not it.endswith("_SUCCESS")}
        pages = [Citation(url=url) for url in self._fetched if url not in failed]
        errors = "\n".join(f"{url}: {status}" for url, status in failed.items())
        self._complete_result("web_fetch", {"urls": list(self._fetched)}, pages, errors)

    def _complete_result(
        self, name: str, arguments: Json, sources: list[Citation], error: str = ""
    ) -> None:
        """Complete the tool's result. If no part told of it or of its call, add those."""
        if name not in self._results:
            if (call := self._take_call(name)) is None:
                call = self._reply.open_server_call(None, name)
                call.arguments, call.metadata = arguments, {STANDS_ALONE: True}
            self._reply.add_server_result(
                call.id,
                error,
                sources=sources,
                is_error=bool(error),
                metadata=self._result_metadata,
            )
        elif isinstance(result := self._results[name].block, ServerToolResult):
            self._results[name].block = replace(
                result,
                text=error or result.text,
                sources=tuple(sources),
                is_error=bool(error) or result.is_error,
                provider_metadata=self._result_metadata | (result.provider_metadata or {}),
            )

    def _citations(self) -> Iterator[Citation]:
        texts = [draft.received for draft in self._reply.blocks if type(draft) is TextDraft]
        cited = set()
        for support in self._supports:
            start, end = _span(next(iter(objects_in(support.get("segment"))), {}), texts)
            numbers = support.get("groundingChunkIndices")
            for number in numbers if isinstance(numbers, list) else ():
                if type(number) is int and 0 <= number < len(self._chunks):
                    cited.add(number)
                    yield replace(_source_of(self._chunks[number]), start=start, end=end)
        yield from (_source_of(it) for number, it in enumerate(self._chunks) if number not in cited)
        for passage in self._recited:
            start, end = _span(passage, texts)
            yield replace(_source_of({"passage": passage}), start=start, end=end)


def _name_of(part: Json) -> str:
    kind = string_or_none(part.get("toolType")) or "server_tool"
    return _NAMES.get(kind, kind.lower())


def _source_of(chunk: Json) -> Citation:
    """A grounding chunk as a citation. Its one key, such as `web`, names its kind."""
    about = next(iter(objects_in(list(chunk.values()))), {})
    return Citation(
        url=string_or_none(about.get("uri")),
        title=string_or_none(about.get("title") or about.get("fileSearchStore")),
        quote=string_or_none(about.get("text")),
    )


def _span(segment: Json, texts: list[bytearray]) -> tuple[int, int] | tuple[None, None]:
    """A segment's offsets, which count bytes, as characters of all the text.

    They count from the start of one part, and a stream does not show which. The segment's own
    copy of its text tells.
    """
    start, end = segment.get("startIndex") or 0, segment.get("endIndex")
    if not (type(start) is int and type(end) is int and 0 <= start < end):
        return None, None
    whole, expected, base = b"".join(texts), segment.get("text"), 0
    for text in texts:
        try:
            before = whole[: base + start].decode()
            inside = whole[base + start : base + end].decode()
        except UnicodeDecodeError:  # an offset falls inside a character
            pass
        else:
            if base + end <= len(whole) and expected in (None, "", inside):
                return len(before), len(before) + len(inside)
        if not expected:
            break
        base += len(text)
    return None, None
