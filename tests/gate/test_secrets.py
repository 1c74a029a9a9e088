import base64
import json
import shlex
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bootcamp_build.gate.secrets import Secrets, has_credentials, is_secret, secrets_among

VALUE = "made-up/value+0123456789 'x"


@pytest.mark.parametrize(
    "name",
    [
        "HF_TOKEN", "NGC_KEY", "WANDB_API_KEY", "DB_PASSWORD", "DB_PASS", "PGPASSWORD", "MYSQL_PWD", "GH_PAT",
        "AWS_SECRET_ACCESS_KEY", "SECRET_KEY_BASE", "GITHUB_TOKEN_2", "npm_config__authToken", "SLURM_JWT",
    ],
)  # fmt: skip
def test_a_name_says_that_its_value_is_a_secret(name):
    assert is_secret(name, VALUE)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PWD", VALUE), ("OLDPWD", VALUE), ("SSH_AUTH_SOCK", VALUE), ("HF_TOKEN_PATH", VALUE), ("MAX_TOKENS", "131072"),
        ("TOKENIZERS_PARALLELISM", "false"), ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"), ("USE_AUTH_TOKEN", "True"),
        ("SORT_KEY", "duration"), ("PAD_TOKEN", "<pad>"), ("KEYBOARD", VALUE), ("GOOGLE_CREDENTIALS", "/usr/bin"),
        ("IMAGE", "docker://ubuntu:24.04@sha256:abc"), ("INDEX", "https://me:${TOKEN}@example.org"),
    ],
)  # fmt: skip
def test_a_setting_is_no_secret(name, value):
    assert list(secrets_among({name: value})) == []


ENCODINGS = {
    "plain": lambda text: text,
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "base64 for addresses": lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
    "address": lambda text: quote(text, safe=""),
    "form": quote_plus,
    "json": json.dumps,
    "shell": shlex.quote,
}


@settings(derandomize=True, database=None)
@given(st.sampled_from(list(ENCODINGS)), st.text("user:", max_size=5), st.text("abc", max_size=3))
def test_a_secret_is_found_and_masked_in_each_encoding_and_at_each_offset(encoding, before, after):
    secrets, text = Secrets([("HF_TOKEN", VALUE)]), ENCODINGS[encoding](before + VALUE + after)
    assert secrets.name_in(text) == "HF_TOKEN"
    assert len(secrets.mask(text).replace("***", "")) <= 20


@pytest.mark.parametrize("printed", [VALUE[:20] + "...", VALUE[3:], f"{VALUE[:17]}\n{VALUE[17:]}"])
def test_a_long_part_of_a_secret_is_masked_in_an_output(printed):
    assert VALUE[3:17] not in Secrets([("HF_TOKEN", VALUE)]).mask_output(printed)


def test_a_secret_that_is_an_ordinary_word_is_masked_in_outputs_and_addresses_alone():
    secrets = Secrets(secrets_among({"DB": "postgres://me:postgres@db/x"}))
    assert secrets.mask("import postgres  # postgres://me:postgres@db/x") == "import postgres  # postgres://me:***@db/x"
    assert secrets.mask_output("\x1b[31mpostgres, not postgresql") == "\x1b[31m***, not postgresql"


HF_TOKEN = "hf_" + "MadeUpValue" * 3 + "0"


@pytest.mark.parametrize("text", [f"tok = '{HF_TOKEN}'", "--index-url https://me:Made-up-0123@example.org/simple"])
def test_a_secret_that_no_variable_holds_shows_by_its_form(text):
    assert has_credentials(text)
    assert "made" not in Secrets([]).mask(text).lower()


@pytest.mark.parametrize(
    "text", ["hf_" + "x" * 34, "https://me:<PASSWORD>@example.org", "postgres://me:postgres@db", "https://a:${B}@c"]
)
def test_a_placeholder_is_no_secret(text):
    assert not has_credentials(text)


@pytest.mark.parametrize(
    ("name", "value", "masked"),
    [
        ("STORAGE", "AccountName=x;AccountKey=MadeUp0123456789==", "AccountName=x;AccountKey=***"),
        ("CHAT_WEBHOOK", "https://example.org/api/hooks/MadeUp0123456789abcdef", "https://example.org/api/hooks/***"),
        ("MODEL_KEY", "meta-llama/Llama-3.1-8B-Instruct", "meta-llama/Llama-3.1-8B-Instruct"),
        ("AUTH_DOMAIN", "login.example.org", "login.example.org"),
        ("S3_KEY", "data/train.csv", "data/train.csv"),
        ("MAPS_KEY", "made.up/0123456789abcdefghij", "***"),
    ],
)
def test_only_the_secret_part_of_a_value_is_masked(name, value, masked):
    assert Secrets(secrets_among({name: value})).mask_output(value) == masked


@pytest.mark.parametrize(
    ("password", "is_real"),
    [
        *((each, True) for each in ("MyPassw0rd-99", "Xy%40z-12345", "a$b*C-12345", "top-secret-2026x")),
        *((each, False) for each in ("my-password", "YOUR_ACCESS_TOKEN_HERE", "%(password)s", "********")),
    ],
)
def test_a_password_is_an_example_only_if_all_of_it_reads_as_one(password, is_real):
    assert has_credentials(f"https://me:{password}@example.org/") == is_real


def test_a_token_whose_letters_spell_a_word_by_chance_is_a_secret():
    assert has_credentials("hf_" + "MadeUpPwdMadeUpPassMadeUpMadeUpMad")
