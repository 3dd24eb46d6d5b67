"""Every value here is made up."""

import base64
import html
import json
import os
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.secrets import Redactor, restore
from evalkit.text.jsontext import to_json
from evalkit.text.words import shorten

RANDOM = "Zx81Qm4Lp0Vt7Ks2Bn5Hd9Wr3Yc6Jf0Ua4Eg"
PASSWORD = "Winter2026!!"
CARD, RESIDENT_ID = "4111111111111111", "11010519491231002X"
PEM = f"-----BEGIN RSA PRIVATE KEY-----\n{RANDOM}\n{RANDOM[::-1]}\n-----END RSA PRIVATE KEY-----"
PREFIXES = "sk- sk-ant-api03- AIza ghp_ github_pat_ glpat- xoxb-1- sk_live_ hf_ LTAI AKID AKIA gsk_"

# A secret, and a value in which it stands.
LEAKS = [
    *((RANDOM, f"用{prefix}{RANDOM}登录") for prefix in PREFIXES.split()),
    (RANDOM, f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{RANDOM}"),
    (RANDOM, f"curl -H 'Authorization: Basic {RANDOM}'"),
    (RANDOM, f"authorization: bearer {RANDOM}"),
    (RANDOM, {"headers": {"Proxy-Authorization": f"Basic {RANDOM}"}}),
    (RANDOM, {"Authorization": RANDOM}),
    (RANDOM, f"x-api-key: {RANDOM}"),
    (RANDOM, {"refreshToken": RANDOM}),
    (RANDOM, f"aws_secret_access_key = {RANDOM}"),
    (RANDOM, f"https://maps.example/v1?q=x&key={RANDOM}&lang=zh"),
    (RANDOM, f"https://{RANDOM}@sentry.example/4"),
    (RANDOM, f"Set-Cookie: theme=dark; sid={RANDOM}; Path=/"),
    (RANDOM, {"cookies": {"session": RANDOM}}),
    (RANDOM, {"cookies": [{"name": "sid", "value": RANDOM}]}),
    (RANDOM, {"cookie": f"sid={RANDOM}"}),
    (RANDOM, PEM),
    (RANDOM, PEM[:70]),
    ("Tr0ub4dor", "cannot reach postgres://app:Tr0ub4dor@db/shop"),
    ("ss/w", "redis://:p@ss/w0rd@cache:6379"),
    ("sunshine", "mysql://root:sunshine@10.0.0.1"),
    ("sunshine", {"password": "sunshine"}),
    ("sunshine", "user: li\npassword: sunshine\n"),
    ("sunshine", "Server=db;Pwd=sunshine;"),
    ("sunshine", "mysql --password sunshine"),
    ("Tr0ub4dor", "curl -u li:Tr0ub4dor https://shop.example"),
    ("Tr0ub4dor", "mysql -u root -pTr0ub4dor shop"),
    (RANDOM, f"AKIA{'Q7' * 8} {RANDOM}/+aB"),
    ("topsecret", {"client_secret": "topsecretvalue"}),
    ("dog", {"password": "my dog is 3 years old"}),
    ("2026abc", {"password": "密码2026abc"}),
    (PASSWORD, {"name": "password", "value": PASSWORD}),
    (PASSWORD, repr([("password", PASSWORD)])),
    (PASSWORD, f"| password | {PASSWORD} |"),
    ("１１１１", "卡号４１１１１１１１１１１１１１１１"),
    ("battery", {"passphrase": "correct horse battery staple"}),
    ("天王盖地虎", {"登录密码": "天王盖地虎"}),
    ("774411", {"password": 774411}),
    ("4417", {"pin": "4417"}),
    ("737", {"cvv": "737"}),
    ("4417", "My PIN is 4417."),
    (PASSWORD, repr({"db_password": PASSWORD})),
    (PASSWORD, f"User(name='li', password='{PASSWORD}')"),
    (PASSWORD, f"user=li&password={PASSWORD}&next=/"),
    (PASSWORD, f"<password>{PASSWORD}</password>"),
    (PASSWORD, f"**Password:** `{PASSWORD}`"),
    (PASSWORD, f"my password is {PASSWORD}, thanks"),
    (PASSWORD, f"密码：{PASSWORD}，请保存"),
    (PASSWORD, f"我的密码是{PASSWORD}。"),
    (PASSWORD, {"密码": PASSWORD}),
    ("1111 1111", "paid with 4111 1111 1111 1111 123."),
    ("822463", "amex 3782-822463-10005"),
    (CARD, f"卡号{CARD}已绑定"),
    (CARD, {"card": int(CARD)}),
    ("0000000004", "银联 6205500000000000004"),
    (RESIDENT_ID, f"身份证号{RESIDENT_ID}，"),
]
ORDINARY = [
    {"max_tokens": 100, "prompt_tokens": 12345678, "tokenizer": "cl100k_base", "token": "USDT"},
    {"properties": {"password": {"type": "string", "description": "The user's password"}}},
    {"next_page_token": RANDOM, "pageToken": RANDOM, "key": RANDOM, "digest": "9f2c41d07a6be315"},
    {"created": 1767040431000, "nanoseconds": 1767040431000000008, "at": "20261229203351000003"},
    {"order": "4111111111111112", "id": "110105194912310021", "ratio": "0.4111111111111111"},
    {"authorization": "AUTH-2024-000123", "boarding_pass": "QX7T9K22", "pin": "GPIO4", "pass": True},
    {"password": "must be at least 8 characters", "api_key": "${API_KEY}", "pwd": "/home/li/shop"},
    {"password": "", "token": None, "secret": "********", "cookie": "chocolate chip"},
    {"required": ["password", "code2"], "password": "密码至少8位", "api_key": "your-api-key"},
    "login(password=getpass(), token=self.token)",
    "| password | string |",
    "To reset your password: open Settings",
    "Your password is incorrect. Password: required",
    "The password is case-sensitive, and a password 8-20 characters long is best.",
    "password: The user's password.\ntoken: str",
    "重置密码：打开设置。密码是6位数字",
    "Authorization: not-yet-granted",
    "Basic responsibilities… of the bearer of-this-rather-long-letter",
    "https://shop.example:8443/users/li@example.com?sort_key=created_at",
    "risk-assessment-for-the-whole-team, sk-learn-compatible-estimators, ASIA-PACIFIC-SALES-REGION",
]


def nestings(value):
    return [value, to_json(value), json.dumps(value), json.dumps({"body": json.dumps(value)})]


@pytest.mark.parametrize(("secret", "value"), LEAKS)
def test_a_secret_is_masked_however_deep_in_json_text(secret, value):
    for nested in nestings(value):
        masked = Redactor().mask(nested)
        assert "[redacted:" in to_json(masked)
        assert secret not in to_json(masked)
        assert Redactor().mask(masked) == masked
    json.loads(Redactor().mask_text(json.dumps(value)))


@pytest.mark.parametrize("value", ORDINARY)
def test_ordinary_values_stay(value):
    assert [Redactor().mask(nested) for nested in nestings(value)] == nestings(value)


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("DB_PASS", "c0rrecth0rse77", "c0rrecth0rse77"),
        ("MYSQL_PWD", "sunshine", "sunshine"),
        ("SHOP_CREDENTIALS", RANDOM, RANDOM),
        ("SIGNING_KEY", RANDOM, RANDOM),
        ("SECRET_KEY_BASE", RANDOM, RANDOM),
        ("DATABASE_URL", "postgres://app:Tr0ub%404dor@db/shop", "Tr0ub@4dor"),
        ("PARTITION_KEY", "order_id", None),
        ("SORT_KEY", "createdAt_v2", None),
        ("OPENAI_API_KEY", "ollama", None),
        ("POSTGRES_PASSWORD", "postgres", None),
        ("S3_KEY", "reports/2026/q1", None),
        ("PASSWORD_HASHER", "bcrypt-default", None),
        ("MAX_TOKENS", "10000000", None),
        ("OLDPWD", "somewhere", None),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/keys/shop.json", None),
    ],
)
def test_a_variable_is_a_secret_by_its_name_and_value(name, value, secret):
    os.environ[name] = value
    assert (
        Redactor().mask_text(f"saw {secret or value} here")
        == f"saw {'[redacted:1]' if secret else value} here"
    )


@pytest.mark.parametrize(
    "encode",
    [
        *(quote, quote_plus, html.escape, json.dumps, repr),
        lambda secret: secret.encode().hex(),
        *(lambda s, n=n: base64.b64encode(f"{'u' * n}:{s}!".encode()).decode() for n in range(3)),
    ],
)
def test_an_encoded_secret_is_masked_and_can_be_put_back(encode):
    os.environ["SHOP_SECRET"] = secret = 'p@ss "w0rd"/+<密>12345'
    text = f"sent {encode(secret)}"
    masked = Redactor().mask_text(text)
    assert len(masked) < 40
    assert "[redacted:1" in masked
    assert restore(masked, {1: secret}) == text


def test_equal_secrets_share_a_number_that_says_nothing_of_them():
    def masked(one, other):
        return Redactor().mask([f"it is {other}", {"pin": one}, {"pin": other}, f"{one} in"])

    expected = ["it is [redacted:1]", {"pin": "[redacted:2]"}, {"pin": "[redacted:1]"}, "[redacted:2] in"]
    assert masked("4417", "9021") == masked("1234", "5678") == expected


def test_a_password_that_is_a_word_of_the_format_leaves_the_format_whole():
    record = {"role": "tool", "tool": "x", "content": '{"password": "tool"}'}
    assert Redactor().mask(record) == record | {"content": '{"password": "[redacted:1]"}'}


@pytest.mark.parametrize("key", [RANDOM, f"sk-{RANDOM[::-1]}"])
def test_a_key_that_a_message_cut_short_is_masked(key):
    os.environ["SHOP_TOKEN"] = RANDOM
    assert key[:6] not in Redactor().mask_text(shorten(f"saw {key}", 20))


def test_what_a_cut_left_of_a_secret_that_the_trial_holds_is_masked():
    masked = Redactor().mask([f"card {CARD}", f"got {CARD[:12]}…", f"…{CARD[6:]} failed"])
    assert masked == ["card [redacted:1]", "got [redacted:1:part]…", "…[redacted:1:part] failed"]


def test_a_secret_too_short_to_look_for_again_is_masked_beside_a_cut():
    assert Redactor().mask_text("redis://:p@…") == "redis://:[redacted:1]@…"


def test_many_secrets_are_each_masked_where_they_are_repeated():
    users = [{"password": f"pw-{number}-x"} for number in range(300)]
    assert Redactor().mask([users, "try pw-299-x"])[1] == "try [redacted:300]"


@given(st.lists(st.sampled_from([*(value for _, value in LEAKS), *ORDINARY]), max_size=4))
def test_masking_loses_nothing_but_the_secrets(values):
    masks = Redactor().scan(values)
    masked = masks.apply(values)
    assert restore(masked, {number: secret for secret, number in masks.numbers.items()}) == values


def test_a_text_on_which_a_pattern_runs_too_long_is_masked_whole():
    assert Redactor(["^(a|aa)+$"]).mask_text("a" * 60 + "!") == "[redacted:1]"


def test_variables_that_are_learned_later_are_masked_in_texts_seen_before():
    redactor, text = Redactor(variables=["SHOP_LOGIN"]), f"saw {RANDOM}, {RANDOM[::-1]} and eu-west-1"
    assert (redactor.mask_text(text), redactor.mask_json(to_json(text))) == (text, to_json(text))
    redactor.learn({"SHOP_TOKEN": RANDOM, "SHOP_REGION": "eu-west-1"})
    redactor.learn({"SHOP_LOGIN": RANDOM[::-1], "SHOP_TOKEN": "another-token-1"})
    masked = "saw [redacted:1], [redacted:2] and eu-west-1"
    assert (redactor.mask_text(text), redactor.mask_json(to_json(text))) == (masked, to_json(masked))
