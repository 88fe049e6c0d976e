"""The results beside their targets, as Markdown."""

from statistics import median
from typing import Any, NamedTuple

from stats import Ratio, figure, paired, table

Json = dict[str, Any]

PEERS = ("pydantic-ai", "openai-agents", "strands", "langchain", "agno")
OWN_WORKLOADS = ("typed", "wrapped", "load")  # these compare yoagent with itself
OWN_CONTESTANT = "yoagent-pydantic"
_HEADS = {"yoagent-fast": "With `fast`"}


class Row(NamedTuple):
    workload: str
    metric: str
    label: str
    unit: str
    target: float | None  # times the base, or for `crowd` in its unit
    peer_target: float | None = None  # times the best peer

    def title(self, contest: Json) -> str:
        return self.label.format(agents=contest["agents"], crowd=contest["crowd"])

    def values(self, contest: Json, name: str) -> list[float]:
        """One for each round, or none if the contestant failed."""
        samples = contest["samples"].get(name, {}).get(self.workload, ())
        return [sample[self.metric] for sample in samples]

    def ratio(self, contest: Json, name: str, base: str = "floor") -> Ratio | None:
        values, bases = self.values(contest, name), self.values(contest, base)
        return paired(values, bases) if values and bases else None

    def absence(self, contest: Json, name: str) -> str:
        return "failed" if self.workload in contest["failures"].get(name, ()) else ""


ROWS = (
    Row("stream", "value", "CPU per text delta", "µs", 1.3, 1 / 10),
    Row("toolargs", "value", "CPU for 10,000 argument fragments", "ms", 1.5, 1 / 10),
    Row("loop", "value", "CPU per tool turn, over 100", "ms", 1.5, 1 / 5),
    Row("paced", "value", "CPU per delta, one at a time", "µs", 1.3),
    Row("fanout", "value", "CPU for {agents:,} conversations", "s", 1.5, 1 / 3),
    Row("fanout", "rss_mb", "peak memory, {agents:,} conversations", "MB", 1.3),
    Row("web", "value", "CPU to load 200 messages, run a tool and store", "ms", None, 1 / 5),
    Row("cold", "value", "process start to first reply", "ms", 1.25, 1 / 4),
    Row("cold-ca", "value", "the same, with the system's certificate authorities", "ms", 1.25),
    Row("install", "value", "size on disk", "MB", 1.25),
    Row("crowd", "value", "memory for each of {crowd:,} open conversations", "kB", 120),
    Row("typed", "value", "a run with a 40-field pydantic output, to one untyped", "ms", 2),
    Row("wrapped", "value", "400 turns through a wrapped provider, to unwrapped", "ms", 1.25),
    Row("load", "value", "`messages_from_json` of 1,000, to `msgspec.json.decode`", "ms", 4),
)


def rows_of(contest: Json) -> list[Row]:
    return [row for row in ROWS if row.workload in contest["workloads"]]


def markdown(results: Json) -> str:
    contests, machine = results["contests"], results["machine"]
    parts = [_caption(contests), _table(contests["main"], contests.get("peers"))]
    parts += filter(None, map(_fanout_note, contests.values()))
    parts += [
        f"Failed: {name} on `{workload}`: {reason}"
        for contest in contests.values()
        for name, failures in contest["failures"].items()
        for workload, reason in failures.items()
    ]
    parts.append(
        f"{machine['cpu']}, {machine['cores']} cores, {machine['system']}, Python "
        f"{results['versions']['floor']['python']}. Load at the start: {machine['load_at_start']}."
    )
    return "\n\n".join(parts)


def _caption(contests: Json) -> str:
    text = (
        "Over TLS. Times the base, which is the floor unless the row names another: the median of "
        f"each round's ratio, with the interquartile range. Rounds: {_rounds(contests['main'])}."
    )
    if peers := contests.get("peers"):
        text += (
            " The peers have rounds of their own, with the floor and yoagent, and their columns "
            f"and the ratio to the best of them come from those: {_rounds(peers)}."
        )
    return text


def _rounds(contest: Json) -> str:
    fewer = [
        f"{count} of `{workload}`"
        for workload, count in contest["most_rounds"].items()
        if count < contest["rounds"] and workload in contest["workloads"]
    ]
    return f"{contest['rounds']}, but {', '.join(fewer)}" if fewer else str(contest["rounds"])


def _table(main: Json, peers: Json | None) -> str:
    names = [name for name in main["samples"] if name not in ("floor", OWN_CONTESTANT)]
    head = ["Workload", "Base", *(_HEADS.get(name, name) for name in names), "Target"]
    if peers:
        head += [*PEERS, "yoagent to the best peer", "Target"]
    lines = []
    for row in rows_of(main):
        line = [*_own_cells(row, main, names), _judged(row, main)]
        if peers and row in rows_of(peers):
            if row.title(peers) != row.title(main):  # the peers were given less to do
                lines.append(line)
                line = [*_own_cells(row, peers, names), ""]
            line += _peer_cells(row, peers)
        lines.append(line)
    return table(head, (line + [""] * (len(head) - len(line)) for line in lines))


def _own_cells(row: Row, contest: Json, names: list[str]) -> list[str]:
    def cell(name: str) -> str:
        result = _result(row, contest, name)
        return f"{result}{_unit(row)}" if result else row.absence(contest, name)

    bases = _bases(row, contest)
    base = f"{figure(median(bases))} {row.unit}" if bases else "failed"
    return [f"`{row.workload}`: {row.title(contest)}", base, *map(cell, names)]


def _judged(row: Row, contest: Json) -> str:
    """The target, and the verdict without and with `fast`. One stands for both if they agree."""
    if row.target is None:
        return ""
    found = filter(None, (_result(row, contest, name) for name in ("yoagent", "yoagent-fast")))
    verdicts = dict.fromkeys(result.verdict(row.target) for result in found)
    return f"{row.target:g}{_unit(row)}: {' / '.join(verdicts) or 'not measured'}"


def _peer_cells(row: Row, contest: Json) -> list[str]:
    ratios = {name: row.ratio(contest, name) for name in PEERS}
    cells = [figure(it.median) if it else row.absence(contest, name) for name, it in ratios.items()]
    finished = [name for name in PEERS if row.values(contest, name)]
    best = min(finished, key=lambda name: median(row.values(contest, name)), default=None)
    if not best or not (ratio := row.ratio(contest, "yoagent", best)):
        return [*cells, "failed"]
    target = row.peer_target
    return [*cells, str(ratio), f"{target:.2f}: {ratio.verdict(target)}" if target else ""]


def _result(row: Row, contest: Json, name: str) -> Ratio | None:
    if row.workload in OWN_WORKLOADS:
        values = row.values(contest, OWN_CONTESTANT) if name == "yoagent" else []
        return paired(values, _bases(row, contest)) if values else None
    if row.workload == "crowd":
        values = row.values(contest, name)
        return paired(values, [1] * len(values)) if values else None
    return row.ratio(contest, name)


def _bases(row: Row, contest: Json) -> list[float]:
    if row.workload in OWN_WORKLOADS:
        return row._replace(metric="base").values(contest, OWN_CONTESTANT)
    return row.values(contest, "floor")


def _unit(row: Row) -> str:
    return f" {row.unit}" if row.workload == "crowd" else ""


def _fanout_note(contest: Json) -> str:
    """A client that falls behind reads many deltas at once, which saves it CPU."""
    walls = [
        f"{name} {figure(median(sample['wall_s'] for sample in samples['fanout']))} s"
        for name, samples in contest["samples"].items()
        if "fanout" in samples
    ]
    if not walls:
        return ""
    return (
        f"In `fanout` of {contest['agents']:,}, whose replies last about 3.4 s, the time taken "
        f"was: {', '.join(walls)}."
    )
