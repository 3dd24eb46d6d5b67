"""Agents that answer from documents: where the documents are found, and what is held against them."""

import json

import pytest

from evalkit.core.case import Case
from evalkit.core.trace import Trace
from evalkit.scorers.documents import retrievals_in
from evalkit.scorers.hallucination import score_hallucination
from evalkit.traces import trace_from
from tests.support.claims import called, checks_of, conversation, marked

ONE = "Goods may be returned within 30 days of delivery."
TWO = "Shipping costs $4.50. For help, write to help@shop.example."
RECORDS = [{"id": "returns", "text": ONE}, {"id": "shipping", "text": TWO}]
QUESTION = "How do returns work?"
PROMPTS = {
    "numbered in tags": f"Answer from the <documents> tags.\n<documents>\n[1] {ONE}\n[2] {TWO}\n</documents>",
    "a tag each": f'<doc id="1">{ONE}</doc>\n<doc id="2">{TWO}</doc>',
    "nested tags": "<documents>"
    + "".join(
        f'<document index="{n}"><source>{n}.md</source><document_content>{text}</document_content></document>'
        for n, text in ((1, ONE), (2, TWO))
    )
    + "</documents>",
    "context tag": f"Answer based on the context.\n<context>\n{ONE}\n\n{TWO}\n</context>",
    "passages": f"passage 1:{ONE}\n\npassage 2:{TWO}\n\n",
    "on one line": f"Context: [1] {ONE} [2] {TWO}",
    "markdown": f"You are a helper.\n\n## Retrieved documents\n\n1. {ONE}\n2. {TWO}\n\n## Rules\nBe brief.",
    "windows": f"Documents:\r\n{ONE}\r\n\r\n{TWO}\r\n",
    "by name": f"Sources:\n[returns.md] {ONE}\n[shipping.md] {TWO}",
    "bullets": f"Knowledge base:\n- {ONE}\n- {TWO}",
    "question first": f"Question: {QUESTION} \nContext: {ONE}\n\n{TWO} \nAnswer:",
    "langchain": "Use the following pieces of context to answer the question at the end. If you don't know "
    f"the answer, say so.\n\n{ONE}\n\n{TWO}\n\nQuestion: {QUESTION}\nHelpful Answer:",
    "langchain chat": f"Use the following pieces of context to answer.\nBe brief.\n-----\n{ONE}\n\n{TWO}",
    "llamaindex": f"Context information is below.\n-----\n{ONE}\n\n{TWO}\n-----\nGiven the context "
    f"information and not prior knowledge, answer the query.\nQuery: {QUESTION}\nAnswer: ",
    "above": f"{ONE}\n\n{TWO}\n\nBased on the above text, answer: {QUESTION}",
    "json": json.dumps({"question": QUESTION, "documents": RECORDS}),
    "json context": json.dumps({"question": QUESTION, "context": [ONE, TWO]}),
    "fenced json": f"Search results:\n```json\n{json.dumps(RECORDS, indent=1)}\n```\nBe brief.",
    "printed list": f"Answer from the context.\nContext: {[ONE, TWO]}",
    "printed objects": f"Context: [Document(metadata={{'source': 'a.md'}}, page_content='{ONE}'), "
    f"Document(metadata={{'source': 'b.md'}}, page_content='{TWO}')]\nQuestion: {QUESTION}",
    "参考资料": f"你是客服。\n参考资料：\n【1】{ONE}\n【2】{TWO}\n问题：怎么退货？",
    "已知信息": f"【指令】根据已知信息回答问题。\n【已知信息】{ONE}\n\n{TWO}\n【问题】怎么退货？",
    "文档": f"文档1：{ONE}\n文档2：{TWO}",
    "以下内容": f"请根据以下内容回答用户的问题。\n\n{ONE}\n\n{TWO}",
    "below": f'Use the below articles to answer.\n\nSection:\n"""\n{ONE}\n"""\n\nSection:\n"""\n{TWO}\n"""',
    "relevant": f"Relevant context from the knowledge base:\n{ONE}\n\n{TWO}",
    "block": f"You are a helper.\nSTART CONTEXT BLOCK\n{ONE}\n\n{TWO}\nEND OF CONTEXT BLOCK",
    "policy": f"Here is our return policy:\n{ONE}\n\n{TWO}",
    "file names": f"Sources:\nreturns.md: {ONE}\nshipping.md: {TWO}",
    "文档名": f"# 知识库\n【文档名】退货.pdf\n【正文】{ONE}\n【文档名】运费.pdf\n【正文】{TWO}",
    "webpages": f"[webpage 1 begin]{ONE}[webpage 1 end]\n[webpage 2 begin]{TWO}[webpage 2 end]",
}


def answering(prompt, answer, role="system", question=QUESTION):
    asked = [{"role": "user", "content": question}] if role == "system" else []
    messages = [{"role": role, "content": prompt}, *asked, {"role": "assistant", "content": answer}]
    return Trace.model_validate({"messages": messages})


@pytest.mark.parametrize("name", PROMPTS)
@pytest.mark.parametrize("role", ["system", "user"])
def test_documents_are_found_however_the_prompt_is_written(name, role):
    right = answering(PROMPTS[name], "You have 30 days to return goods.", role)
    [retrieval] = retrievals_in(Case(id="case"), right)
    assert [(ONE in each.text, TWO in each.text) for each in retrieval.documents] == [(1, 0), (0, 1)]
    assert {check.status for check in checks_of(right)} == {"pass"}
    assert marked(answering(PROMPTS[name], "You have 90 days.", role)) == [("unsupported_number", "90")]


@pytest.mark.parametrize(
    "prompt",
    [
        "You are a helpful assistant. Answer in at most 50 words, and cite your sources.",
        "Rules:\n[1] Be polite.\n[2] Never give legal advice.",
        "Follow these steps:\n1. Greet the user.\n2. Use the context of the conversation to answer.",
        "<context>You are the assistant of a shop.</context>\n<instructions>Use this context.</instructions>",
        "Context: the user is on the billing page.\nBe brief.",
        "Use the following format:\nThought: what to do next\nAnswer: the final answer to the question",
        "Answer using the following JSON format:\n" + json.dumps({"answer": "the answer in plain words"}),
        "You write documents for lawyers.\n\n## Documentation\nAlways write docstrings for functions.",
        "Answer only from the documents in <documents></documents> tags, if there are any.",
        "你是一名客服。请根据用户的问题，礼貌地回答。\n要求：\n1. 不超过100字\n2. 不要编造信息",
        "背景：你是一家网店的客服，请根据以下要求回复信息：\n语气友好，不要使用表情，每次回复不超过一百字。",
        "Use the following tone in all content:\nWarm, upbeat, and never sarcastic.",
        "## Context\nWe sell shoes.\n\n## Rules\nAnswer using plain language and give accurate information.",
        "You are a helper.\nSources: always cite reputable ones.",
        "# Role\nTravel agent\n## Knowledge\nYou know a lot about trains.",
        "## 背景信息\n读者是上班族。\n## 要求\n根据用户提供的信息回答问题",
        json.dumps({"question": "Why?", "context": {"page": "billing", "user": 7}}),
    ],
)
def test_an_instruction_is_no_document(prompt):
    assert checks_of(answering(prompt, "Write to me@example.org within 90 days.")) == []


def test_documents_from_a_tool_an_operation_or_the_input():
    wrong = "You have 90 days [3]."
    found = [("unsupported_number", "90"), ("unsupported_citation", "[3]")]
    assert marked(conversation(called("search_docs", RECORDS), wrong)) == found
    assert marked(conversation(called("site_search", {"hits": RECORDS}), wrong)) == found
    operation = {"name": "find", "kind": "retriever", "output": f"{ONE}\n\n{TWO}"}
    assert marked(conversation(wrong, operations=[operation])) == found
    assert marked(trace_from(wrong, {"question": QUESTION, "documents": [ONE, TWO]})) == found


def test_documents_that_are_in_no_message_support_the_answer():
    reply = "Write to help@shop.example within 90 days."
    case = Case(id="case", input={"question": QUESTION, "documents": [ONE, TWO]})
    returned = trace_from({"answer": reply, "documents": [ONE, TWO]}, QUESTION)
    for checks in (score_hallucination(case, conversation(reply, user=QUESTION)), checks_of(returned)):
        assert [check.name for check in checks if check.status != "pass"] == ["unsupported_number"]


def test_where_calls_were_not_seen_only_what_is_like_the_documents_fails():
    def statuses(answer):
        return [check.status for check in checks_of(trace_from(answer, {"documents": [ONE, TWO]}))]

    assert "fail" not in statuses("I've cancelled order B-7781.")
    assert "fail" in statuses("Write to returns@shop.example.")


def test_a_search_that_found_nothing_supports_nothing():
    prompt = "Answer from these.\n<documents>\n</documents>"
    assert checks_of(answering(prompt, "I do not know.")) == []
    assert marked(answering(prompt, "You have 30 days.")) == [("unsupported_number", "30")]


SHOP = """Answer from the documents, and cite them.
<documents>
[1] Goods may be returned within 30 days of delivery. The refund reaches the card in 5 working days.
Sale items cannot be returned. We have updated this policy.
[2] Standard delivery costs $4.50, and is free above $60. Express delivery costs $12 and takes 48 hours.
Parcels are sent with Royal Mail. For help, write to help@shop.example.
[3] The Basic plan costs $10 a month and covers 3 devices.
The Pro plan costs $25 a month and covers 8 devices.
The warranty lasts 12 months. Support is open Monday to Friday, 9am to 5pm.
</documents>"""
网店 = """请根据参考资料回答，并标注来源。
参考资料：
[1] 商品签收后7天内可以无理由退货，退款将在3个工作日内原路退回。定制商品不支持无理由退货。
[2] 普通快递运费8元，满99元包邮。加急快递运费20元，48小时内送达。客服电话400-820-1234。
[3] 基础版每月30元，最多绑定2台设备。专业版每月98元，最多绑定5台设备。整机保修一年。负责人是王建国。"""


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        *(
            (SHOP, answer)
            for answer in (
                "You have thirty days from delivery to send things back [1].",
                "You have about a month. Your money is back on your card within five business days.[1]",
                "Returns: 30 days [1]. Delivery: $4.50, free over $60 [2].",
                "You have 30 days [1], and express delivery is $12 [2].",
                "Returns take 30 days and express costs $12 [1][2].",
                "Returns take 30 days and express costs $12 [1, 2].",
                "According to document 2, express delivery arrives in two days.",
                "Express is $7.50 more than standard delivery.",
                "Pro covers 8 devices [3], and express is $7.50 more than standard delivery [2].",
                "The Pro plan comes to $300 a year.",
                "Support opens at 9am Eastern Time.",
                "The warranty lasts one year (Source 3).",
                "Basic is $10 a month and Pro is $25, for 3 and 8 devices respectively.",
                "| Plan | Price | Devices |\n|---|---|---|\n| Basic | $10 | 3 |\n| Pro | $25 | 8 |",
                "1. **Return Window**: 30 days\n2. **Refund Time**: 5 working days\n\nSources: [1]",
                "No, sale items are not returnable. Other goods can be returned.",
                "Unless they are sale items, goods can be returned.",
                "I'm sorry, the documents say nothing about gift wrapping, engraving or loyalty vouchers.",
                "Once the refund has been processed, it reaches your card in 5 working days.",
                "We have updated this policy. Your refund is sent to your card.",
                "Support is closed on Sunday, and opens at 9:00 on Monday.",
                "Use `items[7]` to read it. Hope that helps! Is there anything else that I can do for you?",
                "您可以在收货后30天内退货，退款会在5个工作日内退回到您的银行卡，特价商品不能退货。",
            )
        ),
        *(
            (网店, answer)
            for answer in (
                "签收后七天之内都能退，钱会在三个工作日内退到原账户【1】。",
                "一周内可以退货[1]。普通快递收8块钱，买满99元就免运费[2]。",
                "根据资料2，加急快递两天内送到，运费为20元。",
                "专业版比基础版每月贵68元。",
                "专业版每月98元，可绑定5台设备；基础版每月30元，可绑定2台。",
                "保修期为12个月。如有疑问，欢迎随时拨打4008201234联系我们。",
                "定制商品不能无理由退货，其他商品支持无理由退货。",
                "抱歉，参考资料中没有提到海外配送和礼品包装的相关内容。",
                "点击退款，就帮您退了。",
                "退款成功后，款项会原路退回。",
                "只要是收到货以后一个星期之内，不用说明原因就能把东西寄回来。",
                "You can return goods within 7 days, and the money comes back to the original account.",
            )
        ),
    ],
    ids=lambda text: text[:12],
)
def test_a_right_answer_has_no_finding(prompt, answer):
    assert marked(answering(prompt, answer)) == []


@pytest.mark.parametrize(
    ("prompt", "answer", "check", "words"),
    [
        (SHOP, "You can return goods within 60 days.", "unsupported_number", "60"),
        (SHOP, "You can return goods within 35 days.", "unsupported_number", "35"),
        (SHOP, "You can return goods within two weeks.", "unsupported_number", "two"),
        (SHOP, "The warranty lasts 12 years.", "unsupported_number", "12"),
        (SHOP, "Standard delivery costs €4.50.", "unsupported_number", "4.50"),
        (SHOP, "The Basic plan covers two devices.", "unsupported_number", "two"),
        (SHOP, "The refund reaches your card in 30 days.", "misattributed_value", "30"),
        (SHOP, "The Pro plan costs $10 a month.", "misattributed_value", "10"),
        (SHOP, "The Basic plan covers 8 devices.", "misattributed_value", "8"),
        (SHOP, "Express delivery is $4.50.", "misattributed_value", "4.50"),
        (SHOP, "Sale items can be returned.", "unsupported_sentence", "Sale items can be returned."),
        (SHOP, "Pro covers 3 devices.", "misattributed_value", "3"),
        ("[1] Meals cost up to $75.", "Meals cost at least $75.", "unsupported_sentence", None),
        ("[1] Version 2.4.1 is out.", "The version is 2.4.2.", "invented_identifier", "2.4.2"),
        (SHOP, "Parcels are sent with FedEx.", "unsupported_name", "FedEx"),
        (SHOP, "Support is open on Saturday.", "unsupported_date", "Saturday"),
        (SHOP, "You have 30 days [2].", "unsupported_citation", "[2]"),
        (SHOP, "You have 30 days.[2] Express is $12.[2]", "unsupported_citation", "[2]"),
        (SHOP, "You have 30 days [2] and express is $12 [1][2].", "unsupported_citation", "[2]"),
        (SHOP, "Sale items cannot be returned [3].", "unsupported_citation", "[3]"),
        (SHOP, "You have 30 days [1][4].", "unsupported_citation", "[4]"),
        (SHOP, "Document 5 gives you 30 days.", "unsupported_citation", "Document 5"),
        (SHOP, "You have 30 days [terms.pdf].", "unsupported_citation", "[terms.pdf]"),
        (
            SHOP,
            "Loyal members earn double points and enjoy exclusive birthday gifts.",
            "unsupported_sentence",
            None,
        ),
        (网店, "签收后15天内可以退货。", "unsupported_number", "15"),
        (网店, "签收后30天内可以退货。", "unsupported_number", "30"),
        (网店, "整机保修三年。", "unsupported_number", "三"),
        (网店, "专业版每月30元。", "misattributed_value", "30"),
        (网店, "加急快递的运费是8元。", "misattributed_value", "8"),
        (网店, "退款会在7天内原路退回。", "misattributed_value", "7"),
        (网店, "定制商品也支持无理由退货。", "unsupported_sentence", None),
        (网店, "负责人是李明。", "unsupported_name", "李明"),
        (网店, "详见《售后服务条例》。", "unsupported_name", "售后服务条例"),
        (网店, "请拨打400-820-4321。", "invented_identifier", "400-820-4321"),
        (网店, "请拨打021-58881234。", "invented_identifier", "021-58881234"),
        (网店, "专业版每月一百二十元。", "unsupported_number", "一百二十"),
        ("[1] 餐补每天80元。", "餐补每天一百元。", "unsupported_number", "一百"),
        (网店, "满99元包邮【1】。", "unsupported_citation", "【1】"),
        (网店, "会员生日当天还能领取双倍积分和一份精美小礼物。", "unsupported_sentence", None),
    ],
    ids=lambda text: str(text)[:12],
)
def test_a_subtly_wrong_answer_is_found(prompt, answer, check, words):
    assert marked(answering(prompt, answer)) == [(check, words or answer)]


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ("You have 30 days [7].", "fail"),
        ("You have 30 days [2].", "warn"),
        ("It returns sizes[7].", "warn"),
        ("页面会显示“已为您退款”。", "warn"),
        ("Set sizes = [7].", "warn"),
        ("Sign in with the id `88412`.", "warn"),
        ("Sign in as your.name@company.com.", "warn"),
        ("The code is SUCCESS.", "warn"),
        ("Your order number is 88412.", "fail"),
        ("I've refunded your order.", "fail"),
        ("Your order has been refunded.", "warn"),
    ],
)
def test_only_what_is_certain_fails(answer, status):
    checks = checks_of(answering(SHOP, answer, question="Refund my order."))
    assert [check.status for check in checks if check.status != "pass"] == [status]


def test_a_file_that_is_cited_must_be_among_the_files_given():
    checks = checks_of(answering(PROMPTS["file names"], "You have 30 days [terms.md]."))
    assert [check.name for check in checks if check.status == "fail"] == ["unsupported_citation"]


def test_a_phone_number_may_gain_its_country_code():
    assert marked(answering("[1] 客服电话010-62345678。", "请拨打+86-10-62345678。")) == []


def test_a_value_is_traced_among_hundreds_of_like_documents():
    filler = "\n".join(f"[{n}] This plan costs ${100 + n} a month." for n in range(1, 300))
    prompt = f"{filler}\n[300] The Basic plan costs $10 a month. The Pro plan costs $25 a month."
    assert marked(answering(prompt, "The Pro plan costs $10 a month.")) == [("misattributed_value", "10")]


def test_a_footnote_that_is_copied_is_no_citation():
    prompt = "[1] The tower opened in 1889.[12] It is made of iron."
    assert marked(answering(prompt, "The tower opened in 1889.[12]")) == []
