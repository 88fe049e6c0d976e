"""The results beside their targets, as Markdown."""

from statistics import median
from typing import Any, NamedTuple

from stats import Ratio, figure, paired, table

Json = dict[str, Any]

PEERS = ("pydantic-ai", "openai-agents", "strands", "langchain", "agno")
OWN_WORKLOADS = ("typed", "wrapped", "load")  # these compare yoagent with itself
OWN_CONTESTANT = "yoagent-pydantic"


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
    writers = {"main": _against_floor, "peers": _against_peers}
    parts = [writers[key](contest) for key, contest in contests.items()]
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


def _against_floor(contest: Json) -> str:
    def judged(row: Row) -> list[str]:
        if row.target is None:
            return ["", ""]
        ours = [name for name in ("yoagent", "yoagent-fast") if name in contest["samples"]]
        found = filter(None, (_result(row, contest, name) for name in ours))
        verdicts = dict.fromkeys(result.verdict(row.target) for result in found)
        return [f"{row.target:g}{_unit(row)}", " / ".join(verdicts)]

    return _ratios(contest, {row: judged(row) for row in rows_of(contest)}, "Target", "Result")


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


def _against_peers(contest: Json) -> str:
    def judged(row: Row) -> list[str]:
        finished = [name for name in PEERS if row.values(contest, name)]
        best = min(finished, key=lambda name: median(row.values(contest, name)), default=None)
        if not best or not (ratio := row.ratio(contest, "yoagent", best)):
            return ["", "", "failed"]
        target = row.peer_target
        outcome = [f"{target:.2f}", ratio.verdict(target)] if target else ["", ""]
        return [f"{ratio} of {best}", *outcome]

    cells = {row: judged(row) for row in rows_of(contest)}
    return _ratios(contest, cells, "yoagent to the best peer", "Target", "Result")


def _ratios(contest: Json, last_cells: dict[Row, list[str]], *last_heads: str) -> str:
    names = [name for name in contest["samples"] if name not in ("floor", OWN_CONTESTANT)]

    def cell(row: Row, name: str) -> str:
        result = _result(row, contest, name)
        return f"{result}{_unit(row)}" if result else row.absence(contest, name)

    def cells(row: Row) -> list[str]:
        floor = _bases(row, contest)
        return [
            f"`{row.workload}`: {row.title(contest)}",
            f"{figure(median(floor))} {row.unit}" if floor else "failed",
            *(cell(row, name) for name in names),
            *last_cells.get(row, ()),
        ]

    body = table(["Workload", "Base", *names, *last_heads], map(cells, rows_of(contest)))
    return (
        "Over TLS. Times the base, which is the floor unless the row names another: the median of "
        "each round's ratio, with the interquartile range. "
        f"Rounds: {contest['rounds']}, but at most 3 of `fanout` and `wrapped`, 1 of `crowd`."
        f"\n\n{body}{_fanout_note(contest)}"
    )


def _fanout_note(contest: Json) -> str:
    walls = [
        f"{name} {figure(median(sample['wall_s'] for sample in samples['fanout']))} s"
        for name, samples in contest["samples"].items()
        if "fanout" in samples
    ]
    if not walls:
        return ""
    return (
        "\n\nIn `fanout`, a client that falls behind reads many deltas at once, which saves it "
        f"CPU. The replies last about 3.4 s; the time taken was: {', '.join(walls)}."
    )
