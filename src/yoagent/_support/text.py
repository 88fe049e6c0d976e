"""Turns the bytes that a user hands over into text, strictly."""

from yoagent._support import platforms
from yoagent.errors import ConfigError


def converter(encoding: str) -> str:
    """What to name, in an error, as this system's way from `encoding` to UTF-8."""
    if platforms.is_windows():
        return "PowerShell's `Get-Content` and `Set-Content -Encoding utf8`"
    return f"`iconv -f {encoding} -t UTF-8`"


def decode_text(data: bytes, source: str, *, fix: str, encoding: str = "utf-8-sig") -> str:
    """`data` as text, or a `ConfigError` that names `source`, the cause and the `fix`."""
    try:
        text = data.decode(encoding)
    except LookupError:
        raise ConfigError(f"{encoding!r} is not a text encoding. Try 'cp1252'.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} has the byte 0x{error.object[error.start]:02X}"
    else:
        if "\0" not in text:
            return text
        cause = "it holds NUL bytes, as UTF-16 and binary files do"
    name = encoding.removesuffix("-sig").upper()
    raise ConfigError(f"{source} is not {name} text: {cause}. {fix}")
