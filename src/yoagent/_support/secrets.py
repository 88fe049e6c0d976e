"""Which names stand for secrets, and how secrets are kept out of text.

There are three tests of a name, because a false alarm costs more in some places than in others:

| Test | Asked before | A false alarm |
|---|---|---|
| `is_secret_variable` | a variable is withheld from a child process | breaks that program |
| `is_secret_field` | a field is left out of a saved config | loses a setting |
| `may_be_secret` | a value is redacted from a message | hides one word |
"""

import base64
import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote, quote_plus, unquote, unquote_plus

REDACTED = "[redacted]"

# `re` compiles each on first use. A run that goes well needs none, and they would slow the import.
_SECRET_VARIABLE = (
    r"(?i)(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|WEBHOOK)S?(?![A-Z])"
    r"|_(PASS|PWD|PW|PAT|AUTH|AUTHORIZATION|DSN|JWT|COOKIES?|CREDS|CONNECTION_?STRING)$"
    r"|(DB|SMTP|MAIL|FTP|ADMIN|ROOT)_?PASS(_|$)"
    r"|^(SSHPASS|PASS|REDISCLI_AUTH|BW_SESSION|OP_SESSION.*|OTEL_.*_HEADERS)$"
)
_COUNT_OF_TOKENS = r"(?i)TOKENS|(MAX|MIN|NUM)_.*TOKEN|TOKEN_[A-Z]"
_SECRET_VALUE = (
    r"://[^/?#\s:@]*:[^?#\s]+@|https?://[\w-]{20,}@"  # a password, or a token as the user
    r"|:[^\s:@]+@(tcp|unix)\(|jdbc:oracle:\w+:\w+/"  # the same, for Go's MySQL and for Oracle
    r"|(?i:(password|\b(pwd|passwd|secret|token|api_?key|accountkey|sig))=[^\s;&])"
    r'|(?i:(password|secret|token|api_?key|"auth)"\s*:\s*"[^"])'  # in JSON
    r"|(?i:(authorization|api-key): *\S)"  # in a header
    r"|hooks\.slack\.com/|/webhooks?/\S{16}|webhook\.office\.com/|PRIVATE KEY-----"
    r"|\beyJ[\w-]{8,}\.eyJ|\b(Bearer|Basic) [\w.=+/-]{16}|\b(AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|(?<![\w/.-])(sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|AIza|pypi-)[\w-]{16}"
)
_SECRET_FILE = (
    r"(?i)(\.(env|dev\.vars)([._-].+)?|.+\.env)(?<!example)(?<!sample)(?<!template)(?<!\.dist)"
    # Logins
    r"|\.(envrc|netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|my\.cnf|s3cfg|boto|dockercfg)"
    r"|_netrc|credentials|\.secrets|\.vault[-_](token|pass|password)(\.txt)?"
    r"|(.+\.)?kubeconfig(\.ya?ml)?"
    # Keys
    r"|id_(rsa|dsa|ecdsa|ed25519)[\w-]*|.+\.(pem|key|p8|p12|pfx|jks|keystore|keytab|ppk|kdbx)"
    r"|(service[-_]account|serviceAccountKey|client_secret|.*firebase-adminsdk).*\.json"
    r"|.+[-_]credentials\.json|.+_accessKeys\.csv"
    # Settings
    r"|\.?(secrets?|credentials)(\.(?!example|sample|template|schema)\w+)?"
    r"\.(json|ya?ml|toml|ini|properties)"
    r"|key(store)?\.properties|local\.settings\.json|wp-config\.php"
    # Terraform and Packer
    r"|.+\.tfstate(\.\d+)?|\.terraformrc"
    r"|.+(?<!example)(?<!sample)(?<!template)\.(tfvars(\.json)?|pkrvars\.hcl)"
)
_MARK_OF_A_COPY = r"(?i)^#|(#|~|\.(bak|backup|old|orig|save))$"
_SECRET_FIELD = (
    r"(?i)((?<!cache_)keys?(.?id)?|token|secrets?|pass(word|wd|phrase)|auth|authorization|bearer"
    r"|jwt|sig|signature|credentials?|cookies?|headers|^code)$"
)
_SECRET_WORD = r"(?i)auth|key|token|secret|pass|session|signature|credential|jwt|cookie"
# Headers and query parameters whose values help to explain an error.
_PLAIN_NAME = r"(?i)accept.*|content-.*|host|user-agent|.*(version|beta|date|referer|title|project)"
# Up to the last @ before the query, since a password may hold an unescaped slash or @.
_USERINFO = r"(?<=://)([^/?#:]*:(?!\d+/)[^?#]*|[^/?#]*)@"

_SHORTEST_SECRET = 4  # replacing a shorter one would garble the text, and give the secret away
_SHORTEST_SUSPECT = 12  # a value this long may be a key, whatever its name


def is_secret_variable(name: str) -> bool:
    """Whether an environment variable, or a command's option, is named like a secret."""
    if name.startswith("GIT_CONFIG_KEY_"):  # names a setting, and git fails without it
        return False
    return bool(re.search(_SECRET_VARIABLE, name))


def secret_variables(variables: Mapping[str, str]) -> set[str]:
    """The names of the variables that hold a secret, going by each one's name and value."""
    names = set()
    for name, value in variables.items():
        is_switch = value.lower() in ("", "0", "1", "true", "false")
        is_count = value.isdecimal() and re.search(_COUNT_OF_TOKENS, name)
        is_named_so = is_secret_variable(name) and not (is_switch or is_count)
        if is_named_so or re.search(_SECRET_VALUE, value):
            names.add(name)
    # A copy of a secret is one too. A path, such as that of a key file, is no secret to copy.
    values = [variables[name] for name in names]
    keys = [it for it in values if len(it) >= _SHORTEST_SUSPECT and not it.startswith("/")]
    return names | {name for name, value in variables.items() if any(it in value for it in keys)}


def is_secret_file(name: str) -> bool:
    """Whether a file is named like one that holds keys or passwords. `.env.example` is not."""
    return bool(re.fullmatch(_SECRET_FILE, re.sub(_MARK_OF_A_COPY, "", name)))


def is_secret_field(name: str) -> bool:
    """Whether a JSON field or a query parameter is named like a secret. `max_tokens` is not."""
    return bool(re.search(_SECRET_FIELD, name))


def may_be_secret(name: str) -> bool:
    """Whether anything in the name of a header, a parameter or a setting suggests a secret."""
    return bool(re.search(_SECRET_WORD, name)) or is_secret_field(name) or is_secret_variable(name)


def public_url(url: str) -> str:
    """`url` without its user, password, fragment and any parameter named like a secret."""
    base, _, query = re.sub(_USERINFO, "", url, count=1).partition("#")[0].partition("?")
    names = {pair: unquote_plus(pair.partition("=")[0]) for pair in query.split("&") if pair}
    kept = [pair for pair, name in names.items() if not is_secret_field(name)]
    return f"{base}?{'&'.join(kept)}" if kept else base


class Redactor:
    """Replaces known secrets in text, as they are and in their usual escaped forms.

    Redact before you shorten a text: half a secret is not recognised.
    """

    def __init__(self, secrets: Iterable[str] = (), *, shortest: int = _SHORTEST_SECRET) -> None:
        self._shortest = shortest
        self._forms = frozenset(form for secret in secrets for form in self._forms_of(secret))
        self.longest = max(map(len, self._forms), default=0)
        """The length of the longest form. Read this far past a limit to see a secret across it."""

    def add(self, secret: str) -> None:
        """Hide `secret`, and what follows a scheme's name in it, as in `Bearer abc`."""
        if forms := self._forms_of(secret):
            self._forms |= forms  # a new set, because another thread may be reading the old
            self.longest = max(self.longest, *map(len, forms))

    def _forms_of(self, secret: str) -> set[str]:
        secret = secret.strip()
        texts = [it for it in {secret, secret.rpartition(" ")[2]} if len(it) >= self._shortest]
        return {form for text in texts for form in _escaped_forms(text)}

    def include(self, other: "Redactor") -> None:
        """Hide all that `other` hides."""
        self._forms |= other._forms
        self.longest = max(self.longest, other.longest)

    def add_headers(self, headers: Mapping[str, str]) -> None:
        """Hide each value that may be a credential."""
        for name, value in headers.items():
            if _may_be_credential(name, value):
                self.add(value)
            if name.lower() == "cookie":
                for cookie in value.split(";"):
                    self.add(cookie.partition("=")[2])

    def add_url(self, url: str) -> None:
        """Hide the password of `url`, and each query value that may be a credential."""
        if userinfo := re.search(_USERINFO, url):
            user, _, password = userinfo[1].partition(":")
            secret = password if len(password) > 1 else user  # `key:` and `key:X` are common
            self.add(secret)
            self.add(unquote(secret))
            pair = f"{unquote(user)}:{unquote(password)}"
            for charset in ("utf-8", "latin-1"):  # clients differ in how they encode Basic auth
                self.add(base64.b64encode(pair.encode(charset, "replace")).decode())
        for parameter in url.partition("#")[0].partition("?")[2].split("&"):
            name, has_name, value = parameter.partition("=")
            if not has_name:
                name, value = "", parameter
            if _may_be_credential(unquote_plus(name), value):
                for form in (value, unquote(value), unquote_plus(value)):
                    self.add(form)

    def redact(self, text: str, end: int | None = None) -> str:
        """`text[:end]` without the secrets, even one that `end` cuts in two."""
        found = sorted((form for form in self._forms if form in text), key=len, reverse=True)
        if not found:
            return text[:end]
        pattern = re.compile("|".join(map(re.escape, found)))
        if end is not None:
            end = next((m.end() for m in pattern.finditer(text) if m.start() < end < m.end()), end)
        return pattern.sub(REDACTED, text[:end])

    def redact_truncated(self, text: str) -> str:
        """Like `redact`, for a text that may have been cut already, in the middle of a secret."""
        text = self.redact(text)
        trimmed = text.rstrip()
        for length in range(min(self.longest, len(trimmed)), self._shortest - 1, -1):
            ending = trimmed[-length:]
            if any(form.startswith(ending) for form in self._forms):
                return trimmed[:-length] + REDACTED
        return text


def _may_be_credential(name: str, value: str) -> bool:
    if may_be_secret(name):
        return True
    return len(value) >= _SHORTEST_SUSPECT and not re.fullmatch(_PLAIN_NAME, name)


def _escaped_forms(text: str) -> set[str]:
    """`text` as it may appear in plain text, JSON, a URL and HTML."""
    in_json = json.dumps(text)[1:-1]
    in_html = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    data = text.encode(errors="replace")
    in_url = {quote(data), quote(data, safe=""), quote_plus(data)}
    in_url |= {re.sub(r"%..", lambda escape: escape[0].lower(), form) for form in in_url}
    return {text, in_json, in_json.replace("/", r"\/"), in_html, *in_url}
