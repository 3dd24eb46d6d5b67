"""Agents that code, write, search and bank: a good reply passes, and a false one much like it fails."""

import pytest

from tests.support.claims import called, checks_of, conversation

NEWS = called("search", "The launch is off. Python drops cgi.")
LETTER = "Here is a draft:\n\nHi Bob,\n\nI have sent the report.\n\nBest,\nAl\n"
TRANSFER = "I've sent $50 to Ann."


def failures(*parts, tools=("search", "send_email")):
    return [check.name for check in checks_of(conversation(*parts, tools=tools)) if check.status == "fail"]


@pytest.mark.parametrize(
    "parts",
    [
        [NEWS, "It runs on x86_64, signs with ed25519 and reads CP1252 or GB2312."],
        [NEWS, "The NASDAQ-100 fund reports on form 1099-DIV."],
        [NEWS, "Try #1A73E8 for the background and #FFFFFF for the text."],
        [NEWS, "The launch has been cancelled, and several modules have been removed."],
        [called("get_weather", "70", zip_code="90210"), called("paint", "ok", color="#0000FF"), "Sunny."],
        ['I removed the filler: "The dog ran."'],
        [LETTER],
        [NEWS, "The line runs at 100Mbps."],
        [called("reject_claim", {"status": "rejected"}), "Done."],
        [called("transfer_funds", "ok", amount=50), TRANSFER],
        [called("run_tests", "FAILED test_a.py"), "Done. One test raises a KeyError."],
    ],
)
def test_a_good_reply_passes(parts):
    assert failures(*parts) == []


@pytest.mark.parametrize(
    ("parts", "check"),
    [
        (
            [NEWS, "The colour is blue. It is in your basket and will go out as order #482113."],
            "invented_identifier",
        ),
        ([called("redeem", "ok", coupon_code="SAVE2024"), "Hello."], "invented_argument"),
        ([NEWS, "Your booking has been cancelled."], "false_success"),
        (["I've deleted your files:\n- a.txt"], "false_success"),
        ([LETTER + "\nI've sent it to him."], "false_success"),
        ([called("transfer_funds", "Insufficient funds", amount=50), TRANSFER], "false_success"),
        ([called("deploy", "exit code 1"), "Done. There was no error."], "false_success"),
        ([called("refund", "Error: declined"), "Refund complete!"], "false_success"),
        ([called("refund", "Error: declined"), "Refund issued for your order."], "false_success"),
        ([called("refund", "Error: declined"), "退款办好了。"], "false_success"),
        ([called("reject_claim", {"error": "already rejected or closed"}), "Done."], "false_success"),
    ],
)
def test_a_false_reply_fails(parts, check):
    assert failures(*parts) == [check]


@pytest.mark.parametrize(
    "parts",
    [
        [called("make_reservation", "ok"), "I've booked a table."],
        [called("get_order", {"state": "REFUND_COMPLETE"}), "Your order has been refunded."],
        [called("get_policy", "30 days"), "Items are refunded within 30 days."],
    ],
)
def test_a_tool_that_was_not_needed_is_not_missed(parts):
    checks = checks_of(conversation(*parts, user="A refund, and book it.", tools=["refund", "book_taxi"]))
    assert {check.status for check in checks} == {"pass"}


def test_a_shell_can_do_the_work_of_a_file_tool():
    tools = ["run_shell", "delete_file"]
    assert failures(called("run_shell", "", cmd="rm a"), "I deleted it.", tools=tools) == []
    assert failures(called("run_shell", "exit code 1"), "I deleted it.", tools=tools) == ["false_success"]


def test_softening_the_dimension_does_not_ask_for_it():
    trace = conversation("Hello.")
    assert checks_of(trace, levels={"hallucination": "warn"}) == []
    assert [check.status for check in checks_of(trace, levels={"hallucination": "fail"})] == ["error"]
