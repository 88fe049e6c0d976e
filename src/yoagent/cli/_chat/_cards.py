"""How prompts, calls, results and diffs look."""

from rich.text import Text

from yoagent import ToolCall, ToolResultMessage, UserMessage
from yoagent.cli._calls import full_arguments, headline
from yoagent.cli._chat._paint import paint, safe_text, width
from yoagent.cli._diffs import DiffLine, diff_of
from yoagent.cli._messages import attachment_label
from yoagent.cli._permissions import Question
from yoagent.cli._terminal import counted, one_line, printable

_OUTPUT_LINES = 4
_DIFF_LINES = 24
_DIFF_STYLES = {"+": "green", "-": "red"}
_DENIED = "Tool call denied: "
_EXIT_CODE = "Exit code: "


def prompt_card(message: UserMessage) -> list[str]:
    lines = ["", *paint(safe_text(message.text, "bold"), lead=Text("› ", "bold cyan"))]  # noqa: RUF001
    for block in message.content:
        if block.type in ("image", "file"):
            lines += paint(safe_text(f"Attached {attachment_label(block)}", "dim"))
    return lines


def row(*parts: tuple[str, str], lead: Text | None = None) -> list[str]:
    """Texts with their styles as one line. If it is too wide, the longest text is cut."""
    texts = [safe_text(one_line(text[:1000]), style) for text, style in parts if text]
    longest = max(texts, key=len, default=Text())
    others = sum(text.cell_len + 1 for text in texts if text is not longest)
    longest.truncate(max(width() - (lead.cell_len if lead else 2) - others, 4), overflow="ellipsis")
    return paint(Text(" ").join(texts), lead=lead)[:1]


def call_row(call: ToolCall, lead: Text, *details: str) -> list[str]:
    verb, subject = headline(call)
    remarks = " ".join(f"· {detail}" for detail in details if detail)
    return row((verb, "bold"), (subject, ""), (remarks, "dim"), lead=lead)


def result_card(
    call: ToolCall, result: ToolResultMessage, diff: list[DiffLine] | None, *, seconds: float = 0
) -> list[str]:
    """A finished call: its row, and a few lines of any command output or error."""
    is_denied = result.text.startswith(_DENIED)
    output = result.text.removeprefix(_DENIED).strip().split("\n")
    failed, summary, shown = result.is_error, "", list[str]()
    if call.name in ("bash", "job") and not is_denied:
        failed, summary, shown = _command_outcome(output, is_error=result.is_error)
    elif failed:
        summary = "denied" if is_denied else ""
        shown = output[:_OUTPUT_LINES]
    elif diff:
        summary = _counts(diff)
    else:
        summary = counted(len(output), "line") if len(output) > 1 else one_line(output[0], 40)
    took = f"{seconds:.1f} s" if seconds >= 1 else ""
    lines = call_row(call, Text("✗ ", "red") if failed else Text("● ", "green"), summary, took)
    for line in shown:
        text = safe_text(line[:1000], "dim")
        text.no_wrap, text.overflow = not result.is_error, "ellipsis"
        lines += paint(text, lead=Text("  │ ", "dim"))[:_OUTPUT_LINES]
    return lines


def _command_outcome(lines: list[str], *, is_error: bool) -> tuple[bool, str, list[str]]:
    """Whether a command failed, a summary of how it ended, and the last lines of its output."""
    status, *output = [it for it in lines if it.strip() and it != "STDERR:"] or [""]
    failed, summary = is_error, ""
    if status.startswith(_EXIT_CODE):
        code = status.removeprefix(_EXIT_CODE)
        failed = code != "0"
        summary = f"exit {code}" if failed else ""
    elif is_error:
        output.append(status)
    else:
        summary = status.partition(". ")[0].removesuffix(".")
    if (above := len(output) - _OUTPUT_LINES) > 1:
        output = [f"… {above} lines above (Ctrl-O shows all)", *output[above:]]
    return failed, summary, output


def diff_card(diff: list[DiffLine], *, whole: bool) -> list[str]:
    shown = diff if whole else diff[:_DIFF_LINES]
    digits, lines = len(str(max(line.number for line in diff))), []
    for sign, number, text in shown:
        style = _DIFF_STYLES.get(sign, "dim")
        lead = Text(f"  {number or '':>{digits}} {sign:1} ", style)
        lines += paint(safe_text(text or " ", style), lead=lead)
    if len(shown) < len(diff):
        lines += paint(safe_text(f"… {counted(len(diff) - len(shown), 'more line')}", "dim"))
    return lines


def output_card(call: ToolCall, text: str) -> list[str]:
    """A call's whole output."""
    lines = ["", *call_row(call, Text("● ", "cyan"))]
    return lines + [f"  {printable(line)}" for line in text.rstrip().split("\n")]


def file_card(name: str, before: bytes | None, after: bytes | None) -> list[str]:
    """All of one file's change."""
    diff = diff_of(before, after or b"")
    state = ""
    if before is None:
        state = "new"
    elif after is None:
        state = "deleted"
    remarks = " ".join(f"· {it}" for it in (state, _counts(diff) if diff else "no lines") if it)
    lines = ["", *row((name, "bold"), (remarks, "dim"), lead=Text("± ", "cyan"))]
    return lines + (diff_card(diff, whole=True) if diff and after is not None else [])


def _counts(diff: list[DiffLine]) -> str:
    return " ".join(f"{sign}{sum(it.sign == sign for it in diff)}" for sign in "+-")


def approval_card(question: Question) -> list[str]:
    """The call that the user is asked about, with nothing cut."""
    call, change = question.call, question.change
    verb, subject = headline(call)
    title, lead = safe_text(verb, "bold"), Text("? ", "bold yellow")
    if change and (diff := diff_of(change.before, change.after)):
        heading = paint(Text(" ").join([title, safe_text(subject)]), lead=lead)
        return heading + diff_card(diff, whole=True)
    lines = paint(title, lead=lead)
    for line in full_arguments(call):  # a line that only wraps has no bar
        lines += paint(safe_text(line or " "), lead=Text("  │ ", "yellow"))
    return lines


def choices_card(asked: Question, rows_above: int) -> list[str]:
    question = safe_text(f"{asked.why} Allow this?".lstrip(), "bold yellow")
    if rows_above > 0:
        question.append(f" Scroll up: it starts {counted(rows_above, 'line')} higher.")
    lines = ["", *paint(question)]
    for key, meaning in asked.choices:
        lines += paint(safe_text(meaning), lead=Text(f"  {key}  ", "bold cyan"))
    return lines
