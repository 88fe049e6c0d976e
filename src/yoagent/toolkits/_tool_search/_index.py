"""Ranks tools for a query: BM25F over their names, descriptions and parameters.

Building takes time in proportion to the text, and a search visits only the tools that share a
term with the query.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from yoagent import Tool
from yoagent._support.json_schema import properties_of
from yoagent.toolkits._tool_search._words import SYNONYMS, terms, words

_FIELD_WEIGHTS = (3.0, 1.5, 0.5, 0.4, 0.15)  # in the order of `_fields`
_SATURATION = 1.2  # BM25's k1
_LENGTH_PENALTY = 0.6  # BM25's b
_SYNONYM_WEIGHT = 0.8
_COVERAGE_BONUS = 0.6
_QUESTION_BONUS = 1.3
_PREFIX_WEIGHT = 0.6
_WEAK_WEIGHT = 0.3
_SCHEMA_DEPTH = 2

_ASKING = re.compile(
    r"\W*(what|which|who|when|where|why|how|am|is|are|was|has|does|show|look|check|tell)\b", re.I
)
_GET, _LIST = terms("get list")
_WEAK = frozenset(terms("my me one specific particular certain what which how"))
_SENTENCE_END = re.compile(r"\.\s|\n")


class Index:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        documents = [[terms(text) for text in _fields(tool)] for tool in tools]
        self._name_terms = [list(dict.fromkeys(document[0])) for document in documents]
        self._postings: dict[str, dict[int, float]] = {}
        """For each term, its weighted frequency in each tool that has it."""
        for weight, field in zip(_FIELD_WEIGHTS, zip(*documents, strict=True), strict=False):
            mean = sum(map(len, field)) / len(field)
            for number, found in enumerate(field):
                for term, count in Counter(found).items():
                    length = 1 - _LENGTH_PENALTY + _LENGTH_PENALTY * len(found) / mean
                    posting = self._postings.setdefault(term, {})
                    posting[number] = posting.get(number, 0) + weight * count / length

    def search(self, query: str, limit: int) -> list[Tool]:
        """The best first, and only tools that match."""
        scores = self._scores(query)
        ranked = sorted(scores, key=lambda number: (-scores[number], number))
        best = [*self._named_in(query), *(self._tools[number] for number in ranked[:limit])]
        return list(dict.fromkeys(best))[:limit]

    def _named_in(self, query: str) -> list[Tool]:
        """A name that is a plain word, such as `read`, counts only if the query has only names."""
        by_name = {tool.name.lower(): tool for tool in self._tools}
        by_name |= {tool.name: tool for tool in self._tools}
        named = [
            by_name.get(token) or by_name.get(token.lower())
            for token in re.findall(r"[\w-]+", query)
        ]
        only_names = all(named)
        return [tool for tool in named if tool and (only_names or len(words(tool.name)) > 1)]

    def _scores(self, query: str) -> dict[int, float]:
        asks = bool(_ASKING.match(query))
        wanted = {term: self._readings(term) for term in terms(query)}
        if asks:
            wanted[_GET] = dict.fromkeys([*SYNONYMS[_GET], _LIST], _SYNONYM_WEIGHT)
        scores: dict[int, float] = defaultdict(float)
        for term, readings in wanted.items():
            literal = self._match({term: 1.0})
            weight = _WEAK_WEIGHT if term in _WEAK else 1
            for number, score in self._match(readings).items():
                scores[number] += weight * (score + max(score, literal.get(number, 0))) / 2
        said = {term for readings in wanted.values() for term in readings}
        for number in scores:
            # Of `list_roles` and `list_user_roles`, the query "list roles" means the first.
            if name := self._name_terms[number]:
                scores[number] *= 1 + _COVERAGE_BONUS * len(said.intersection(name)) / len(name)
            if asks and self._tools[number].read_only:
                scores[number] *= _QUESTION_BONUS
        return scores

    def _readings(self, term: str) -> dict[str, float]:
        """What a query's term may stand for, and how surely."""
        readings = dict.fromkeys(SYNONYMS.get(term, ()), _SYNONYM_WEIGHT)
        if len(term) >= 3 and not readings:  # "repo" for "repository"
            readings = {t: _PREFIX_WEIGHT for t in self._postings if t.startswith(term)}
        return readings | {term: 1.0}

    def _match(self, readings: dict[str, float]) -> dict[int, float]:
        """Readings count as one term, so that a rare synonym is worth no more than a common one."""
        frequencies: dict[int, float] = {}
        for term, weight in readings.items():
            for number, frequency in self._postings.get(term, {}).items():
                frequencies[number] = max(frequencies.get(number, 0), weight * frequency)
        # A passing mention makes a term only a little more common.
        spread = sum(min(frequency, 1) for frequency in frequencies.values())
        rarity = math.log(1 + (len(self._tools) - spread + 0.5) / (spread + 0.5))
        return {number: rarity * f / (f + _SATURATION) for number, f in frequencies.items()}


def summary(tool: Tool) -> str:
    return _SENTENCE_END.split(tool.description.strip(), maxsplit=1)[0]


def _fields(tool: Tool) -> tuple[str, ...]:
    opening = summary(tool)
    parameters = list(_parameters(tool.parameters, _SCHEMA_DEPTH))
    return (
        tool.name,
        opening,
        tool.description.strip().removeprefix(opening),
        " ".join(name for name, _ in parameters),
        " ".join(description for _, description in parameters),
    )


def _parameters(schema: object, depth: int) -> Iterator[tuple[str, str]]:
    """Names and descriptions. Deeper ones say more about shared types than about the tool."""
    if depth:
        for name, inner in properties_of(schema).items():
            yield name, str(inner.get("description", "")) if isinstance(inner, dict) else ""
            yield from _parameters(inner, depth - 1)
