"""Secrets whose name does not stand just before them. Every value is made up."""

import pytest

from evalkit.secrets import Redactor, restore

SECRET = "Spring2026aa"


@pytest.mark.parametrize(
    "text",
    [
        "<parameter=password>\n@\n</parameter>",
        '<parameter name="api_key">@</parameter>',
        "<arg_key>password</arg_key>\n<arg_value>@</arg_value>",
        '{"password": "@',
        '{"password": ["@"]}',
        '{"password": {"value": "@"}}',
        '[["X-Api-Key", "@"]]',
        "password: |\n  @\n",
        '<input type="password" name="p" value="@">',
        "CREATE USER li IDENTIFIED BY '@';",
        "I reset your password to @.",
        "The password for li is **@**",
        "密码已重置为：@，请查收",
        "user,password\nli,@\n",
        "| 用户 | 密码 |\n|---|---|\n| li | `@` |",
    ],
)
def test_it_is_masked_and_nothing_else_is(text):
    assert Redactor().mask_text(text.replace("@", SECRET)) == text.replace("@", "[redacted:1]")


@pytest.mark.parametrize(
    "text",
    [
        "Enter your password to continue.",
        "<parameter=order_id>A-1002003</parameter>",
        '["token", "expired"]',
        "Give a name, a password\nthen, press OK",
    ],
)
def test_other_text_stays(text):
    assert Redactor().mask_text(text) == text


@pytest.mark.parametrize("gap", [" ", "-", "\u00a0", "\u2011"])
def test_a_card_is_masked_however_it_is_grouped(gap):
    assert Redactor().mask_text(gap.join(["4242"] * 4)) == "[redacted:1]"


def test_a_card_regrouped_is_the_same_secret():
    texts = ["4242 4242 4242 4242", "4242424242424242"]
    masked = Redactor().mask(texts)
    assert (masked, restore(masked, {1: texts[0]})) == (["[redacted:1]", "[redacted:1:digits]"], texts)
