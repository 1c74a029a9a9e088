"""Tell which values are secrets, and find or mask them. Every command imports this, so it must stay light."""

import base64
import html
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import takewhile
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
# A word begins after any other character, or after the code that gives it a colour.
WORD_START = r"(?:(?<![^\W_])|(?<=\dm))"
WORD_END = r"(?![^\W_])"

_SECRET_WORD = re.compile(
    r".*(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|(API|ACCESS|SECRET|PRIVATE)KEY)"
    r"|(SSH)?PASS|PWD|PW|PAT|JWT|CREDENTIALS?|CREDS|COOKIE|WEBHOOK"
)
# These words also name other things, as in MODEL_KEY=org/model, so the value decides.
_DOUBTFUL_WORD = re.compile(r"(ACCOUNT)?KEY|AUTH|SIG")
_PATH_OR_HOST = re.compile(r"(\w+://)?[^\W_]{1,16}([_-]+[^\W_]{1,16})*[./]([./_-]*[^\W_]{1,16}(?![^\W_]))+/?")
# Names of where a secret is kept or of whose it is, and of keys and tokens in another sense.
_HARMLESS_NAME = re.compile(
    r"PWD|.*_(FILE|PATH|DIR|SOCK|TYPE|METHOD|MODE|NAME|USER|USERNAME|HOST|PROVIDER|LENGTH|LIMIT)"
    r"|(.*_)?((PUBLIC|SORT|CACHE|PRIMARY|INDEX|GPG)_KEY|(BOS|EOS|PAD|UNK|SEP|MASK|CLS)_TOKEN)"
)
_SWITCH = re.compile(r"(?is).{0,3}|true|false|none|null|auto|\d{1,5}")
# The password in an address, or a token in the user's place.
_IN_ADDRESS = re.compile(r"://(?:[^\s/:@]*:(?!\$)([^\s/]+)|([\w-]{20,}))@(?!sha256:)")
_PRIVATE_KEY = re.compile(r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----)(?:[\w\s+/=:,\\]|-(?!-)){40,}")
# The tokens of Hugging Face, GitHub, GitLab, NVIDIA, OpenAI, Anthropic and Slack. One pattern each is the quickest.
_TOKENS = [
    re.compile(rf"{prefix}(?<![^\W_]{prefix}){rest}")
    for prefix, rest in (
        ("hf_", r"[A-Za-z0-9]{34}\b"),
        ("gh[pousr]_", r"[A-Za-z0-9]{36}\b"),
        ("github_pat_", r"\w{82}"),
        ("glpat-", r"[\w-]{20,}"),
        ("nvapi-", r"[\w-]{60,}"),
        ("sk-", r"(?:(?:proj|ant)-[\w-]{80,}|[A-Za-z0-9]{48}\b)"),
        ("xox[bp]-", r"\d[\w-]{30,}"),
    )
]
# An example has a blank of a template or a row of one character, or is plain words such as my-password.
_BLANK = r"[<{\[]|%(?![\da-f]{2})|\*{3}|(.)\1{5}"
_PLAIN_WORDS = r"^([a-z]+[_-])*(my)?(pass(word)?|pwd|token|secret|your[a-z]*)([_-][a-z]+)*$"
_PLACEHOLDER = re.compile(f"{_BLANK}|{_PLAIN_WORDS}", re.I)
# A part of a secret is masked in an output if it is at least this long.
_PART_LENGTH = 16


def is_secret(name: str, value: str) -> bool:
    """Return whether a variable's name says that its value is a secret."""
    words = re.findall("[A-Z]+", name.upper())
    is_named = any(map(_SECRET_WORD.fullmatch, words))
    is_likely = any(map(_DOUBTFUL_WORD.fullmatch, words)) and not _PATH_OR_HOST.fullmatch(value)
    is_path = value.startswith("/") and os.path.exists(value)
    is_harmless = _HARMLESS_NAME.fullmatch(name.upper()) or is_path or _SWITCH.fullmatch(value.strip())
    return (is_named or is_likely) and not is_harmless


def passwords_in(text: str) -> list[str]:
    return [password or token for password, token in _IN_ADDRESS.findall(text)]


def evident_secrets(text: str) -> list[str]:
    """Return the secrets that show by their form, whether or not a variable holds them."""
    passwords = [each for each in passwords_in(text) if not _could_be_a_word(each)] if "@" in text else []
    tokens = [token for pattern in _TOKENS for token in pattern.findall(text)]
    return [each for each in (*passwords, *tokens) if not _PLACEHOLDER.search(each)]


def has_credentials(text: str) -> bool:
    return bool(("PRIVATE KEY" in text and _PRIVATE_KEY.search(text)) or evident_secrets(text))


def secrets_among(variables: Mapping[str, str], declared: Collection[str] = ()) -> Iterator[tuple[str, str]]:
    """Yield the name and the value of each secret. One that a lesson has `declared` may have any name."""
    for name, value in variables.items():
        if is_secret(name, value) or (name in declared and not _SWITCH.fullmatch(value)):
            yield name, value
        for password in passwords_in(value):
            yield from ((name, each) for each in (password, unquote(password)))
        # As in a connection string, or in the query of an address.
        for field, inner in re.findall(r"(?:^|[;&?\s])(\w+)=([^;&\s]+)", value):
            if is_secret(field, inner):
                yield name, inner


def split_variables(env: Mapping[str, str], declared: Collection[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the variables of some settings that are public, and those that are secret."""
    in_the_shell = Secrets(secrets_among(os.environ, declared))
    names = {name for name, _ in secrets_among(env, declared)}
    names |= {name for name, value in env.items() if in_the_shell.name_in(value)}
    public = {name: value for name, value in env.items() if name not in names}
    return public, {name: env[name] for name in sorted(names)}


class Secrets:
    """A secret that could be an ordinary word is looked for only in what a run made, as a word, and in an address."""

    def __init__(self, values: Iterable[tuple[str, str]]) -> None:
        self._names: dict[str, str] = {}
        self._plain: dict[str, str] = {}
        self._whole: dict[str, str] = {}
        for name, whole in values:
            self._whole[whole] = name
            for value in _parts_to_hide(whole):
                if not _could_be_a_word(value):
                    self._names |= dict.fromkeys(_forms_of(value), name)
                elif not _SWITCH.fullmatch(value):
                    self._plain[value] = name
                    self._names |= {form: name for form in _base64_forms(value) if len(form) >= 8}

    def __bool__(self) -> bool:
        return bool(self._whole)

    def mask(self, text: str) -> str:
        for secret in evident_secrets(text):
            text = text.replace(secret, MASK)
        for password in self._whole.keys() & passwords_in(text):
            text = text.replace(f":{password}@", f":{MASK}@")
        return self._pattern.sub(MASK, text) if any(form in text for form in self._names) else text

    def mask_output(self, text: str) -> str:
        """Mask what a run printed. That may also hold a private key, or a secret that is cut short or wrapped."""
        text = self.mask(text)
        for form in self._names:
            text = _mask_parts(text, form)
        for word in self._plain:
            text = re.sub(WORD_START + re.escape(word) + WORD_END, MASK, text)
        return _PRIVATE_KEY.sub(rf"\1{MASK}", text) if "PRIVATE KEY" in text else text

    def name_in(self, text: str, is_output: bool = False) -> str | None:
        """Return the name of a variable whose secret the text holds."""
        if self:
            known = self._whole.keys() & passwords_in(text)
            if known:
                return self._whole[min(known)]
        for form, name in self._names.items():
            if form in text or (is_output and _mask_parts(text, form) != text):
                return name
        for word, name in self._plain.items() if is_output else ():
            if word in text and re.search(WORD_START + re.escape(word) + WORD_END, text):
                return name
        return None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self._names, key=len, reverse=True))))


def _parts_to_hide(value: str) -> set[str]:
    """Of an address, only the random parts are secret. A key of several lines may be shown one line at a time."""
    if re.match(r"https?://", value):
        parts = re.findall(r"(?<=[/=])[\w-]{20,}(?![\w.-])", value)
        if parts:
            return set(parts)
    return {value.strip(), *re.findall(r"(?m)^[\w+/=-]{20,}$", value)}


def _could_be_a_word(value: str) -> bool:
    return len(value) < 8 or (len(value) < 16 and bool(re.fullmatch(r"[a-z_]+|[A-Z_]+|\d+", value)))


def _forms_of(value: str) -> set[str]:
    data = value.encode(errors="surrogateescape")
    in_addresses = {quote(data, safe=""), quote(data), quote_plus(data)}
    escaped = {json.dumps(value)[1:-1], repr(value)[1:-1], html.escape(value), value.replace("'", "'\"'\"'")}
    return {value, *in_addresses, *escaped, *_base64_forms(value)}


def _base64_forms(value: str) -> Iterator[str]:
    """Within a longer text, such as user:password, the value may start at any of three offsets."""
    data = value.encode(errors="surrogateescape")
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(data).decode()
        for offset, skipped in enumerate((0, 2, 3)):
            # The characters at either end also depend on the bytes beside the value.
            yield encode(bytes(offset) + data).decode()[skipped : (offset + len(data)) * 4 // 3]


def _mask_parts(text: str, form: str) -> str:
    """Any long part holds one of the pieces that we look for, and is then followed to both of its ends."""
    size = _PART_LENGTH // 2
    for offset in range(0, len(form) - size + 1, size) if len(form) > _PART_LENGTH else ():
        found = text.find(form[offset : offset + size])
        while found >= 0:
            before = _common_length(text[max(0, found - offset) : found][::-1], form[:offset][::-1])
            after = _common_length(text[found : found + len(form)], form[offset:])
            if before + after >= _PART_LENGTH:
                text = text[: found - before] + MASK + text[found + after :]
                found -= before
            found = text.find(form[offset : offset + size], found + 1)
    return text


def _common_length(one: str, other: str) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, one, other)))
