"""A job's checkpoint: a file that grows by one line for each run that ends.

The first line says which job it is. Each later one is `[checksum, entry]`, so all are JSON.
A last line with no end is the write that a kill interrupted, and is dropped.
"""

import hashlib
from array import array
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from yoagent._bulk import _outcomes
from yoagent._bulk._outcomes import Outcome, SavedError, SavedResult
from yoagent._saved import to_data
from yoagent._support import jsonio
from yoagent.errors import ConfigError, SessionError
from yoagent.loop import AgentSpec, Output, Prompt, Toolset
from yoagent.messages import Content, Message
from yoagent.session._file import Writer, explained
from yoagent.tools import ServerTool, Tool

_VERSION = 1
_LONGEST_HEADER = 4096
_NOT_DONE = 0  # no entry starts at this offset, since the header does


class _Header(Struct):
    yoagent_checkpoint: int
    job: dict[str, str] = {}
    """A digest of each thing that makes the job what it is."""


class _Entry(Struct, omit_defaults=True):
    index: int
    prompt: str
    """Its digest."""
    result: SavedResult | None = None
    error: SavedError | None = None
    is_final: bool = True
    """If not, only its cost counts, and the prompt is still to be run."""


_decode_line = msgspec.json.Decoder(tuple[int, Raw]).decode
_decode_entry = msgspec.json.Decoder(_Entry).decode


class JobCheckpoint:
    """The locked file. Of what it held when it was opened, only the offsets stay in memory."""

    def __init__(self, path: Path, spec: AgentSpec, output: Output[Any] | None) -> None:
        self._path, self._spec, self._output = path, spec, output
        self._offsets = array("q")
        """For each prompt, where in the file its outcome starts."""
        self.spent_usd = 0.0
        with ExitStack() as files, explained("open the checkpoint", path):
            self._writer = files.enter_context(closing(_locked(path)))
            self._reader = files.enter_context(path.open("rb"))
            header = _Header(_VERSION, _describe(spec.replace(output=output) if output else spec))
            if first_line := self._reader.readline(_LONGEST_HEADER):
                self._check_header(first_line, header)
                self._writer.continue_at(self._scan(), lacks_newline=False)
            else:
                self._append(jsonio.encode(header))
            self._files = files.pop_all()

    @property
    def prompt_count(self) -> int:
        """How many prompts the job is known to have."""
        return len(self._offsets)

    def outcome_of(self, index: int, prompt: Prompt) -> Outcome | None:
        """How an earlier start of the job ended this prompt, if it did."""
        if index >= self.prompt_count or self._offsets[index] == _NOT_DONE:
            return None
        self._reader.seek(self._offsets[index])
        entry = _parse(self._reader.readline())
        if entry.prompt != _digest_of_prompt(prompt):
            raise self.from_another_job(f"prompt {index} differs")
        saved = entry.result
        try:
            result = _outcomes.load_result(saved, self._spec, self._output) if saved else None
        except ValueError as error:
            raise self.from_another_job(f"its result {index} does not fit ({error})") from None
        return _outcomes.load_error(entry.error, result) if entry.error else result

    def add(self, index: int, prompt: Prompt, outcome: Outcome, *, is_final: bool) -> None:
        result = _outcomes.result_of(outcome)
        entry = _Entry(
            index=index,
            prompt=_digest_of_prompt(prompt),
            result=_outcomes.save_result(result) if result else None,
            error=_outcomes.save_error(outcome) if isinstance(outcome, Exception) else None,
            is_final=is_final,
        )
        data = jsonio.encode(entry)
        with explained("write the checkpoint", self._path):
            self._append(b"[%d,%b]" % (crc32(data), data))

    def close(self) -> None:
        with self._files, explained("write the checkpoint", self._path):
            self._writer.sync()

    def from_another_job(self, reason: str) -> ConfigError:
        return ConfigError(
            f"The checkpoint {self._path} is from another job: {reason}. Give this one a new file."
        )

    def _append(self, line: bytes) -> None:
        self._writer.draft(data := line + b"\n")
        self._writer.commit(data)

    def _check_header(self, line: bytes, wanted: _Header) -> None:
        try:
            header = msgspec.json.decode(line.decode("utf-8-sig"), type=_Header)
        except (ValueError, RecursionError):
            raise self._no_checkpoint() from None
        if (version := header.yoagent_checkpoint) != _VERSION:
            raise ConfigError(f"The checkpoint {self._path} has format {version}. Upgrade yoagent.")
        if not line.endswith(b"\n"):
            raise self._no_checkpoint()
        for name in wanted.job | header.job:
            if header.job.get(name) != wanted.job.get(name):
                raise self.from_another_job(f"it had another {name}")

    def _scan(self) -> int:
        """Checks and indexes every entry. Returns the offset at which the whole lines end."""
        offset = self._reader.tell()
        for number, line in enumerate(self._reader, 2):
            if not line.endswith(b"\n"):
                break
            start, offset = offset, offset + len(line)
            if line.isspace():  # an editor may leave one where a damaged line was
                continue
            try:
                entry = _parse(line)
            except (ValueError, RecursionError):
                raise self._damaged(number) from None
            if entry.result:
                self.spent_usd += entry.result.cost_usd or 0.0
            if entry.is_final:
                self._offsets.extend([_NOT_DONE] * (entry.index + 1 - self.prompt_count))
                self._offsets[entry.index] = start
        return offset

    def _no_checkpoint(self) -> ConfigError:
        return ConfigError(
            f"{self._path} is no checkpoint, or its first line is damaged. It is left as it is. "
            "Give the job a new file."
        )

    def _damaged(self, line: int) -> ConfigError:
        return ConfigError(
            f"The checkpoint {self._path} is damaged at line {line}. It is left as it is. "
            "Remove that line to run its prompt again, or give the job a new file."
        )


def _locked(path: Path) -> Writer:
    try:
        return Writer(path)
    except SessionError:
        raise ConfigError(
            f"Another job has the checkpoint {path} open. Let it end. If you left its loop with "
            "`break`, wrap that `run_many` in `contextlib.aclosing`."
        ) from None


def _parse(line: bytes) -> _Entry:
    checksum, data = _decode_line(line)
    if crc32(bytes(data)) != checksum:
        raise ValueError("wrong checksum")
    return _decode_entry(data)


def _describe(spec: AgentSpec) -> dict[str, str]:
    """What the answers depend on most. Keys, limits and addresses may change between starts."""
    job = _describe_agent(spec)
    if spec.team:
        team = [(name, _describe_agent(it)) for name, it in sorted(spec.team.items())]
        job["list of hand-offs"] = _digest(team)
    return job


def _describe_agent(spec: AgentSpec) -> dict[str, str]:
    given = spec.system_prompt
    parts = [given] if isinstance(given, str) or callable(given) else given
    return {
        "model": _digest([spec.model.provider, spec.model.id]),
        "system prompt": _digest([part for part in parts if isinstance(part, str)]),
        "list of tools": _digest(sorted(map(_name_of, spec.tools))),
        "output type": _digest(spec.output.schema if spec.output else None),
    }


def _name_of(tool: Tool | Toolset | ServerTool) -> str:
    """What a toolset offers is not known until it runs, so it goes by its class."""
    return tool.name if isinstance(tool, Tool) else type(tool).__name__


def _digest_of_prompt(prompt: object) -> str:
    """The same at each start of the job, so messages' timestamps are left out."""

    def comparable(part: object) -> object:
        if isinstance(part, list | tuple):
            return [comparable(item) for item in part]
        with suppress(ConfigError):  # it cannot be saved
            if isinstance(part, Message):
                return to_data(part) | {"timestamp": 0}
            if isinstance(part, Content):
                return to_data(part)
        # Anything else is no prompt. Its own run refuses it, and the job goes on.
        return part if isinstance(part, str) else type(part).__name__

    return _digest(comparable(prompt))


def _digest(value: object) -> str:
    return hashlib.sha256(jsonio.encode(value)).hexdigest()[:16]
