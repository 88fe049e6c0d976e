"""What Chat Completions servers add about their own tools: calls, sources and pictures."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from yoagent._support.media import parse_data_url
from yoagent.messages import Citation
from yoagent.models._quirks.server_tools import chat_dialect
from yoagent.wire import Json, Reply, ServerCallDraft, TextDraft, objects_in, string_or_none

_GROQ_NAMES = {
    **dict.fromkeys(("search", "browser_search", "browser.search"), "web_search"),
    **dict.fromkeys(("visit", "browser.open"), "web_fetch"),
    "python": "code_execution",
}
_MARKER = re.compile(r"\[(\d{1,3})\]")


class Sources:
    """One reply's server calls, sources and pictures. No server needs them back as they came."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._annotations: list[Citation] = []
        self._urls: list[object] = []
        self._pages: list[Json] = []
        self._calls: dict[str, ServerCallDraft] = {}
        self._answered: set[str] = set()

    def add_annotations(self, annotations: object) -> None:
        """OpenAI's and OpenRouter's form, with offsets in characters."""
        for annotation in objects_in(annotations):
            for note in objects_in(annotation.get("url_citation")):
                start, end = note.get("start_index"), note.get("end_index")
                span = {"start": start, "end": end} if type(start) is type(end) is int else {}
                self._annotations.append(replace(_source_of(note), **span))

    def set_numbered(self, urls: object, pages: object) -> None:
        """Perplexity's form: a list, repeated in every chunk, that the text names as `[1]`."""
        self._urls = urls if urls and isinstance(urls, list) else self._urls
        self._pages = objects_in(pages) or self._pages

    def add_executed(self, tools: object) -> None:
        """Groq's form: each call comes twice, the second time with its output."""
        for tool in objects_in(tools):
            key = str(tool.get("index"))
            if key not in self._calls:
                kind = string_or_none(tool.get("type")) or "server_tool"
                call = self._reply.open_server_call(None, _GROQ_NAMES.get(kind, kind))
                call.add(string_or_none(tool.get("arguments")) or "")
                call.read_arguments()
                call.start()
                self._calls[key] = call
                self._reply.bill.has_unpriced_use = True
            if tool.get("output") is not None and key not in self._answered:
                self._answered.add(key)
                found = [it.get("results") for it in objects_in(tool.get("search_results"))]
                sources = [_source_of(page) for pages in found for page in objects_in(pages)]
                text = string_or_none(tool["output"]) or ""
                self._reply.add_server_result(self._calls[key].id, text, sources=sources)

    def add_images(self, images: object) -> None:
        """OpenRouter's form, for a model that makes pictures."""
        for entry in objects_in(images):
            for image in objects_in(entry.get("image_url")):
                if inline := parse_data_url(string_or_none(image.get("url")) or ""):
                    self._reply.add_media(*inline)

    def finish(self) -> None:
        """Tie the sources to the text, now that it is complete."""
        reply = self._reply
        if citations := [*self._annotations, *self._numbered()]:
            reply.cite(dict.fromkeys(citations))
            reply.is_usage_summed = True  # the prompt's count may hold the pages that were read
        if chat_dialect(reply.model) == "search_model":  # it searches once for every request
            reply.bill.web_searches = 1

    def _numbered(self) -> Iterator[Citation]:
        pages = {source.url: source for source in map(_source_of, self._pages)}
        urls = list(map(string_or_none, self._urls)) or list(pages)
        if not urls:
            return
        sources = {n: pages.get(url, Citation(url=url)) for n, url in enumerate(urls, 1) if url}
        text = "".join(draft.text for draft in self._reply.blocks if type(draft) is TextDraft)
        unnamed = dict(sources)
        for marker in _MARKER.finditer(text):
            if source := sources.get(int(marker[1])):
                unnamed.pop(int(marker[1]), None)
                yield replace(source, start=marker.start(), end=marker.end())
        yield from unnamed.values()


def _source_of(page: Json) -> Citation:
    return Citation(
        url=string_or_none(page.get("url")),
        title=string_or_none(page.get("title")),
        quote=string_or_none(page.get("content") or page.get("snippet")),
    )
