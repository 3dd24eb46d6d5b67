import json
import os

import pytest

from evalkit.core.jsontext import to_json
from evalkit.core.secrets import Redactor
from evalkit.core.words import shorten

SECRET = "dXNlcjpwYXNzd29yZDEy"


@pytest.mark.parametrize(
    "value",
    [
        f"curl -H 'Authorization: Basic {SECRET}'",
        f"authorization: bearer {SECRET}",
        f"x-api-key: {SECRET}",
        to_json({"X-API-Key": SECRET}),
        to_json(to_json({"Authorization": f"Token {SECRET}"})),
        {"headers": {"Proxy-Authorization": f"Basic {SECRET}"}},
        {"x-api-key": SECRET},
    ],
)
def test_a_header_is_masked_in_text_and_in_json(value):
    line = Redactor().json(to_json(value))
    assert SECRET not in line
    assert "[redacted]" in to_json(json.loads(line))


@pytest.mark.parametrize(
    "value",
    ["Authorization: not-yet-granted", "Basic responsibilities…", {"authorization": "AUTH-2024-000123"}],
)
def test_ordinary_words_stay(value):
    assert Redactor().value(value) == value


@pytest.mark.parametrize("key", [SECRET, f"sk-{SECRET[::-1]}"])
def test_a_key_that_a_message_cut_short_is_masked(key):
    os.environ["SHOP_TOKEN"] = SECRET
    assert Redactor().json(to_json(shorten(f"密钥 {key}", 20))) == '"密钥 [redacted]…"'


def test_a_text_on_which_a_pattern_runs_too_long_is_masked_whole():
    assert Redactor(["^(a|aa)+$"]).text("a" * 60 + "!") == "[redacted]"
