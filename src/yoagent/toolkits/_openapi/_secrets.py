"""Keeps credentials out of what an API says, without spoiling its data."""

import re

from yoagent._support.secrets import REDACTED, Redactor, is_secret_field

_SHORTEST = 4
_ALWAYS_ORDINARY = 6  # characters. Below this, any text may turn up in data by chance.
_NEVER_ORDINARY = 16
_LABEL = re.compile(r"""([\w-]+)\\?["']?\s*[:= ]\s*\\?["']?\Z""")  # `Bearer `, `"key": "`
_LABEL_LENGTH = 80


class Secrets:
    """The credentials of one API.

    One that could be an ordinary word or number, such as the password `admin`, is hidden only
    as a whole word: in an error, or after a label such as `password=`. Others are hidden anywhere.
    """

    def __init__(self) -> None:
        self._distinctive = Redactor()
        self._ordinary: frozenset[str] = frozenset()
        self._labels: frozenset[str] = frozenset()

    @property
    def longest(self) -> int:
        """Read this far past a limit, to see a secret that lies across it."""
        return max(self._distinctive.longest, _NEVER_ORDINARY)

    def add(self, secret: str, label: str = "") -> None:
        """`label` is the name of the header, parameter or cookie that carries it."""
        scheme, _, value = secret.strip().rpartition(" ")
        if " " in scheme or not _is_ordinary(value):
            self._distinctive.add(secret)
        elif len(value) >= _SHORTEST:
            self._ordinary |= {value}
            self._labels |= {label.lower(), scheme.lower()}

    def redact(self, text: str, end: int | None = None, *, is_data: bool = False) -> str:
        """`text[:end]` without the secrets. `is_data` is for the body of a success."""
        text = self._distinctive.redact(text, end)
        if not self._ordinary:
            return text

        def hidden(word: re.Match[str]) -> str:
            before = text[max(0, word.start() - _LABEL_LENGTH) : word.start()]
            return word[0] if is_data and not self._ends_in_label(before) else REDACTED

        words = "|".join(map(re.escape, self._ordinary))
        return re.sub(rf"(?<!\w)(?:{words})(?!\w)", hidden, text)

    def _ends_in_label(self, text: str) -> bool:
        label = _LABEL.search(text)
        return label is not None and (label[1].lower() in self._labels or is_secret_field(label[1]))


def _is_ordinary(secret: str) -> bool:
    is_word_or_number = secret.isalpha() or secret.isdigit()
    return len(secret) < (_NEVER_ORDINARY if is_word_or_number else _ALWAYS_ORDINARY)
