"""A contest as an SVG: a panel of bars for each row, each on its own scale from zero."""

from collections.abc import Iterator
from html import escape

from report import OWN_CONTESTANT, Json, Row, rows_of
from stats import figure

# Mid-tones on no background, to be read on white and on near-black alike.
INK, OURS, OTHERS = "#757c86", "#1f7fe0", "#98a0aa"
PANEL, NAMES, BARS, LINE, TOP = 430, 112, 245, 21, 68


def svg(contest: Json) -> str:
    rows = [row for row in rows_of(contest) if row.values(contest, "floor")]
    step = LINE * len(_names(contest)) + 44
    width, height = 2 * PANEL, TOP + step * ((len(rows) + 1) // 2)
    title = "Client overhead, as a multiple of a bare HTTP client (the floor)"
    note = (
        "Shorter is better. Bars are medians and whiskers the interquartile range. "
        f"Each panel has its own scale. Rounds: {contest['rounds']}."
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" fill="{INK}" font-size="13" '
        'font-family="system-ui, Helvetica, Arial, sans-serif">',
        f"<title>{title}</title>",
        _text(8, 22, title, 'font-size="17" font-weight="600"'),
        _text(8, 43, note),
    ]
    for index, row in enumerate(rows):
        x, y = PANEL * (index % 2), TOP + step * (index // 2)
        parts += [f'<g transform="translate({x} {y})">', *_panel(contest, row), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _names(contest: Json) -> list[str]:
    return [name for name in contest["samples"] if name != OWN_CONTESTANT]


def _panel(contest: Json, row: Row) -> Iterator[str]:
    ratios = {name: row.ratio(contest, name) for name in _names(contest)}
    scale = BARS / max((ratio.high for ratio in ratios.values() if ratio), default=1)
    yield _text(8, 12, f"{row.workload}: {row.title(contest)}", 'font-weight="600"')
    for index, (name, ratio) in enumerate(ratios.items()):
        y, is_ours = 22 + LINE * index, name.startswith("yoagent")
        style = f'fill="{OURS}" font-weight="600"' if is_ours else ""
        yield _text(NAMES - 8, y + 12, name, f'text-anchor="end" {style}')
        if ratio is None:
            yield _text(NAMES, y + 12, row.absence(contest, name) or "not measured", style)
            continue
        paint = f'fill="{OURS if is_ours else OTHERS}" fill-opacity="0.5"'
        yield f'<rect x="{NAMES}" y="{y}" width="{ratio.median * scale:.1f}" height="15" {paint}/>'
        low, high = NAMES + ratio.low * scale, NAMES + ratio.high * scale
        if high - low >= 1:
            path = f"M{low:.1f} {y + 3.5}v8m0 -4H{high:.1f}m0 -4v8"
            yield f'<path d="{path}" fill="none" stroke="{INK}" stroke-width="1.5"/>'
        yield _text(high + 6, y + 12, figure(ratio.median), style)


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'
