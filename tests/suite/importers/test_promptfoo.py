import json

import pytest

from tests.support.scoring import call, made, said


def check(kind, value=None, **more):
    return {"type": kind} | ({} if value is None else {"value": value}) | more


def config(*assertions, **test):
    return {"prompts": ["Hi"], "tests": [{"vars": {"city": "Oslo"}, "assert": list(assertions), **test}]}


POINT = {"type": "object", "required": ["x"], "properties": {"x": {"type": "number", "maximum": 9}}}
A, B, C = (check("contains", letter) for letter in "abc")

# An assertion, outputs that promptfoo passes, and outputs that it fails.
VERDICTS = [
    (check("equals", "Yes"), ["Yes"], ["yes", "Yes.", "**Yes**", "Ｙes", "Yes\n", " Yes"]),
    (check("equals", 42), ["42"], ["42.0", "forty-two", "It is 42"]),
    (check("equals", True), ["true"], ["True"]),
    (check("equals", '{"a": 1}'), ['{"a": 1}'], ['{"a":1}']),
    (
        check("equals", {"a": [1], "$b": 2}),
        ['{"$b":2,"a":[1]}', '{"a": [1.0], "$b": 2}'],
        ['{"a":[1],"$b":2,"c":3}', '{"a":[true],"$b":2}', '```json\n{"a":[1],"$b":2}\n```', "a"],
    ),
    (check("contains", "7 Days"), ["in 17 Days"], ["7 days", "7  Days", "**7** Days", "７ Days", "7\nDays"]),
    (check("contains", "can't"), ["I can't"], ["I can’t"]),
    (check("contains", "7天"), ["支持7天"], ["支持 7 天"]),
    (check("contains", 0), ["100"], ["zero"]),
    (check("contains", "\n"), ["a\nb"], ["a b"]),
    (check("contains", "é"), ['{"a": "é"}'], ['{"a": "\\u00e9"}', "e\u0301"]),
    (check("contains", "in {{ city }}"), ["in Oslo"], ["in {{ city }}"]),
    (check("icontains", "Dónde (a.b)"), ["¿DÓNDE (A.B)?"], ["donde (a.b)", "dónde (axb)", "dónde  (a.b)"]),
    (check("icontains", "straße"), ["Straße"], ["STRASSE"]),
    (check("contains-all", ["a", 1]), ["1a"], ["a", "A1"]),
    (check("contains-all", '"1,000", in stock'), ["1,000 in stock"], ["1 000 in stock"]),
    (check("contains-any", ["a", "b"]), ["a", "b"], ["A", "c"]),
    (check("icontains-all", ["a", "B"]), ["Ab"], ["a"]),
    (check("icontains-any", "x, B"), ["b"], ["c"]),
    (check("starts-with", "Yes."), ["Yes. Go"], ["yes.", " Yes.", "Yes!", "**Yes.**", "No\nYes."]),
    (check("regex", r"\d{4}"), ["in 2026"], ["202", "２０２６"]),
    (check("regex", "^a+$"), ["aa"], ["aa\n", "b\naa", "**aa**", "AA"]),
    (check("regex", r"\bok\b"), ["ok.", "好ok的"], ["okay"]),
    (check("regex", r"^\w+\s[\s$]$"), ["a\u3000$", "a \xa0"], ["好 $"]),
    (check("regex", r"(?<n>a|b)\k<n>(?<!bb)[^]"), ["aa\n"], ["ab.", "bb."]),
    (check("regex", "a{,2}"), ["a{,2}"], ["a"]),
    (
        check("is-json"),
        ["{}", "[1]", "3", '"a"', "null", " {}\n"],
        ["a", "{a: 1}", "```json\n{}\n```", "NaN"],
    ),
    (check("is-json", POINT), ['{"x": 1}'], ['{"x": 10}', '{"x": "1"}', "{}", "[]", 'So {"x": 1}']),
    (check("is-json", {"type": "string"}), ['"a"'], ["a", "1"]),
    (check("is-json", "required: [x]"), ['{"x": 1}'], ["{}"]),
    (check("is-json", {"items": [{"type": "number"}]}), ['[1, "a"]'], ['["a"]']),
    (check("contains-json"), ['So {"x": 1}.', "```json\n{}\n```"], ["none", "[1]"]),
    (check("contains-json", POINT), ['{"y": 1} {"x": 1}'], ['{"x": 10}', '{"y": {"x": 1}}', "none"]),
    (check("word-count", 2), ["a b", " a\n\nb "], ["ab", "a b c"]),
    (check("word-count", {"min": 2, "max": 3}), ["a b", "a b c"], ["abc", "a b c d"]),
    (check("word-count", {"max": 1}), ["abc"], ["a b"]),
    (check("word-count", {"min": 2}), ["a b c"], ["a"]),
]
SETS = [
    (config(A, B), ["ab"], ["a"]),
    (config(A, B | {"weight": 0}), ["a"], ["b"]),
    (config(A, B, threshold=1), ["ab"], ["a"]),
    (config(A, B, C, threshold=0.6), ["ab", "bc"], ["a"]),
    (config(A | {"weight": 3}, B, C, threshold=0.5), ["a"], ["bc"]),
    (config({"type": "assert-set", "assert": [A, B]}), ["ab"], ["b"]),
    (config(C, {"type": "assert-set", "threshold": 0.5, "assert": [A, B]}), ["ac", "bc"], ["ab", "c"]),
]
TABLE = [
    *((config(each), right, wrong) for each, right, wrong in VERDICTS),
    *((config(each | {"type": f"not-{each['type']}"}), wrong, right) for each, right, wrong in VERDICTS),
    *SETS,
]


@pytest.mark.parametrize(("suite", "right", "wrong"), TABLE)
def test_a_converted_assertion_gives_promptfoos_verdict(imported, suite, right, wrong):
    found = imported("p.json", suite)
    wanted = dict.fromkeys(right, "pass") | dict.fromkeys(wrong, "fail")
    assert {output: found.outcome(output) for output in wanted} == wanted


USED, SEQUENCE, ARGS = (f"trajectory:tool-{kind}" for kind in ("used", "sequence", "args-match"))
FIND, PAY = call("find", q="tea", n=1), call("pay")


@pytest.mark.parametrize(
    ("assertions", "right", "wrong"),
    [
        ([check(USED, ["find", "pay"])], [PAY, FIND, FIND], [FIND]),
        ([check(f"not-{USED}", ["pay", "wipe"])], [FIND], [PAY]),
        ([check(USED, {"name": "pay", "min": 0, "max": 1})], [FIND], [PAY, PAY]),
        ([check(SEQUENCE, ["find", "pay"]), check(USED, "pay")], [PAY, FIND, PAY], [PAY, FIND]),
        ([check(SEQUENCE, {"mode": "exact", "steps": ["find"]})], [FIND], [FIND, PAY]),
        (
            [check(USED, ["find", "pay"]), check(ARGS, {"name": "find", "args": {"n": 1}})],
            [PAY, FIND],
            [call("find"), PAY],
        ),
        ([check(ARGS, {"name": "find", "args": {"n": 1}, "mode": "exact"})], [call("find", n=1)], [FIND]),
    ],
)
def test_assertions_on_calls(imported, assertions, right, wrong):
    found = imported("p.json", config(*assertions))
    assert (found.outcome(made(*right)), found.outcome(made(*wrong))) == ("pass", "fail")


def test_budgets_and_judged_assertions(imported):
    limits = [check("latency", threshold=limit) for limit in (1500, 9000)]
    found = imported("p.json", config(*limits))
    assert [found.outcome(said("a", seconds=seconds)) for seconds in (1.5, 1.6)] == ["pass", "fail"]
    [case] = imported(
        "p.json", config(check("cost", threshold=0.01), check("llm-rubric", "Names {{city}}"))
    ).cases
    assert case["expect"] == {"max_cost": 0.01, "judge": ["Names Oslo"]}


@pytest.mark.parametrize(
    "suite",
    [
        config(A, check("python", "open('ran', 'w')")),
        config(A, check("similar", "a")),
        config(A, check("a-new-type")),
        config(A, check("contains")),
        config(A, check("contains-any", [])),
        config(A, check("contains", "file://value.py")),
        config(A, check("contains", "{{ env.HOME }}")),
        config(A, check("regex", "(?i)A")),
        config(A, check("regex", r"\p{L}")),
        config(A, check("regex", "(")),
        config(A, check("not-cost", threshold=1)),
        config(A, check("is-json", {"type": "string", "format": "email"})),
        config(A | {"transform": "output.slice(1)"}),
        config(A, options={"transform": "output.slice(1)"}),
        config(A, check("llm-rubric", "Kind"), threshold=0.5),
        config(A, check(USED, {"pattern": "find*"})),
        config(A) | {"prompts": ["file://prompt.py:make"]},
        config(A) | {"prompts": ["{% for x in city %}{{ x }}{% endfor %}"]},
        config(),
    ],
)
def test_what_cannot_be_converted_is_listed_and_kept_and_never_passes(imported, suite, tmp_path):
    for script in ("value.py", "prompt.py"):
        (tmp_path / script).write_text("open('ran', 'w')")
    found = imported("p.json", suite)
    kept = found.cases[0]["metadata"]["unconverted"][0]
    assert f"{kept['where']}: {kept['name']}: " in found.notes
    assert (found.outcome("a"), (tmp_path / "ran").exists()) == ("error", False)


CONFIG = """\
prompts: [file://chat.json, "Say {{ q | upper }}"]
providers: [echo]
assertionTemplates:
  polite: {type: not-icontains, value: stupid}
defaultTest:
  vars: {shop: Tea}
  assert:
    - $ref: "#/assertionTemplates/polite"
tests:
  - description: Two spellings
    vars: {q: [hi, 'say "hi"']}
    assert:
      - type: javascript
        value: output.length
  - file://more/*.csv
  - file://make.py:tests
scenarios:
  - config: [{vars: {shop: Cake}}]
    tests: [{vars: {q: "file://q.txt"}}]
"""


def test_a_config_with_files_defaults_and_scenarios(imported, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/a.csv").write_text(
        'q,__expected1,__expected2,__description\nx,"contains-any: a,b",Note: a,row\n'
    )
    (tmp_path / "chat.json").write_text('[{"role": "user", "content": "{{shop}}: {{q}}"}]')
    (tmp_path / "q.txt").write_text("from {{shop}}\n")
    found = imported("promptfooconfig.yaml", CONFIG)
    said = [case["input"][0]["content"] for case in found.cases]
    assert said == ["Tea: hi", 'Tea: say "hi"', "Tea: x", "Cake: from Cake"]
    assert [found.outcome(text, 2) for text in ("Note: a", "a")] == ["pass", "fail"]
    assert [found.outcome(text, 3) for text in ("ok", "STUPID")] == ["pass", "fail"]
    for note in (
        ":1: prompt 2 is not used",
        ":13: javascript: it is code",
        ":16: these tests are not imported",
    ):
        assert f"promptfooconfig.yaml{note}" in found.notes
    assert imported("promptfooconfig.yaml", None, "prompt=2").cases[0]["input"] == "Say HI"
    assert imported("promptfooconfig.yaml", None, "input=q").cases[0]["input"] == "hi"


def test_a_missing_file_of_tests_is_refused(refused):
    assert (
        refused("p.yaml", "prompts: [a]\ntests:\n  - file://gone.csv\n")
        == "p.yaml:3: gone.csv does not exist"
    )


def test_a_key_is_masked_and_the_case_cannot_pass_on_the_mask(imported, tmp_path):
    key = "sk-proj-" + "Ab3dEf6hIj9kLm2nOp5qRs8t" * 2
    found = imported(
        "p.json", config(check("not-contains", key), check("similar", "a", provider={"apiKey": key}))
    )
    assert key not in (tmp_path / "out.jsonl").read_text()
    assert found.cases[0]["expect"]["unconverted"] == ["similar", "secret"]


@pytest.mark.parametrize(
    "keys",
    [
        {"defaultTest": {"$ref": "shared.json"}, "tests": [{"assert": [A]}]},
        {"tests": [{"assert": [A, {"$ref": "shared.json#/assert/0"}]}]},
        {"base": {"vars": {"x": 1}}, "tests": [{"$ref": "#/base", "assert": [A, B]}]},
        {"b": B, "both": [A, {"$ref": "#/b"}], "tests": [{"assert": {"$ref": "#/both"}}]},
        {"tests": "file://tests.json"},
    ],
)
def test_a_reference_gives_its_assertions(imported, tmp_path, keys):
    (tmp_path / "shared.json").write_text(json.dumps({"assert": [B]}))
    (tmp_path / "tests.json").write_text(json.dumps([{"assert": [A, {"$ref": "shared.json#/assert/0"}]}]))
    suite = imported("config.json", {"prompts": ["Hi"]} | keys)
    assert [suite.outcome(answer) for answer in ("ab", "a", "b")] == ["pass", "fail", "fail"]


@pytest.mark.parametrize("reference", ["lost.yaml", "#/lost", "#/defaultTest"])
def test_a_reference_that_leads_nowhere_is_listed(imported, reference):
    suite = imported("config.json", config(A) | {"defaultTest": {"$ref": reference}})
    assert suite.cases[0]["expect"]["unconverted"] == ["$ref"]


def test_references_that_multiply_are_refused(refused, monkeypatch):
    monkeypatch.setattr("evalkit.suite.importers.promptfoo.files.MAX_REFERRED_VALUES", 1000)
    levels = {f"n{n}": [{"$ref": f"#/n{n + 1}"}] * 10 for n in range(9)}
    assert "give too much" in refused("config.json", config(A) | levels)
