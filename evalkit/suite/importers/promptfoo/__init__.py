"""A promptfoo config, or a file of its tests."""

from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from evalkit.errors import UsageError
from evalkit.suite.importers.imported import Format, ImportedCase
from evalkit.suite.importers.promptfoo.assertions import add_assertions
from evalkit.suite.importers.promptfoo.files import Test, read_file, read_tests, resolve_refs
from evalkit.suite.importers.promptfoo.prompts import Prompt, fill_variables, read_prompts, render_prompt
from evalkit.suite.importers.source import Source, located
from evalkit.text.jsontext import as_text

MAX_COMBINATIONS = 10_000

# What changes the verdict in a way that a case cannot say.
_UNSUPPORTED = {
    **dict.fromkeys(("transform", "postprocess", "transformVars", "assertScoringFunction"), "it is code"),
    "storeOutputAs": "later tests read this test's output; write them as the `turns` of one case",
    "providerOutput": "promptfoo checks this text and calls no model",
    "$ref": "what it refers to cannot be read",
    "provider": "the test names a provider of its own",
}


def recognises(source: Source) -> bool:
    if source.is_table:
        return any(
            column.lower().startswith("__expected") for sheet in source.sheets for column in sheet.columns
        )
    tests = (test for _, test in source.values if isinstance(test, dict))
    return _is_config(source.document) or any("assert" in test or "vars" in test for test in tests)


def convert(source: Source) -> Iterator[ImportedCase]:
    folder = source.path.parent
    config = resolve_refs(source.document, source.path) if _is_config(source.document) else {}
    prompts = [] if "input" in source.mapping else read_prompts(config.get("prompts"), folder, source.name)
    if not prompts and "input" not in source.mapping:
        source.note(
            source.name, "there is no prompt, so the variables are the input; a config would give one"
        )
    for key in ("extensions", "redteam", "derivedMetrics", "nunjucksFilters"):
        if config.get(key):
            source.note(source.name, f"`{key}` is not imported")
    given = config.get("defaultTest") or {}
    [default] = read_tests(
        read_file(given, folder) if isinstance(given, str) else given, folder, source.name, source
    )
    for test in _tests(source, config, folder):
        test = _merge(default, test)
        prompt = _choose_prompt(source, prompts, test)
        for variables in _combinations(test):
            yield _convert_test(source, test, prompt, variables)


def _is_config(document: dict[str, Any]) -> bool:
    tests = [test for _, test in located(document.get("tests"), "")]
    has_tests = any(isinstance(test, dict) and ("assert" in test or "vars" in test) for test in tests)
    return (
        has_tests or len(document.keys() & {"prompts", "providers", "tests", "defaultTest", "scenarios"}) > 1
    )


def _tests(source: Source, config: dict[str, Any], folder: Path) -> Iterator[Test]:
    if not config:
        yield from read_tests(f"file://{source.path.name}", folder, source.name, source)
        return
    # With no tests, promptfoo runs each prompt once.
    alone: Any = None if config.get("scenarios") else {}
    yield from read_tests(config.get("tests") or alone, folder, source.name, source)
    for where, scenario in read_tests(config.get("scenarios"), folder, source.name, source):
        settings = list(read_tests(scenario["config"], folder, where, source))
        tests = list(read_tests(scenario.get("tests") or {}, folder, where, source))
        yield from (_merge(setting, test) for setting, test in product(settings, tests))


def _merge(base: Test, test: Test) -> Test:
    merged = {key: value for key, value in base.keys.items() if key != "description"} | test.keys
    for key in ("vars", "options", "metadata"):
        merged[key] = (base.keys.get(key) or {}) | (test.keys.get(key) or {})
    inherited = [] if merged["options"].get("disableDefaultAsserts") else base.keys.get("assert", [])
    return Test(test.where, merged | {"assert": [*inherited, *test.keys["assert"]]})


def _choose_prompt(source: Source, prompts: list[Prompt], test: Test) -> Prompt | None:
    """A config's prompts are rivals, so one of them makes the inputs."""
    if not prompts:
        return None
    if wanted := source.mapping.get("prompt"):
        if wanted[0] not in map(str, range(1, len(prompts) + 1)):
            raise UsageError(f"{source.name}: --map prompt= takes a number from 1 to {len(prompts)}")
        return prompts[int(wanted[0]) - 1]
    allowed = [prompt for prompt in prompts if prompt.is_named(test.keys.get("prompts") or ["*"])] or prompts
    for other in allowed[1:]:
        number = prompts.index(other) + 1
        source.note(other.where, f"prompt {number} is not used; import it with --map prompt={number}")
    return allowed[0]


def _combinations(test: Test) -> Iterator[dict[str, Any]]:
    """A variable that is a list of texts gives a test for each."""
    variables, expands = test.keys["vars"], not test.keys["options"].get("disableVarExpansion")
    values = [
        v if expands and isinstance(v, list) and v and isinstance(v[0], str) else [v]
        for v in variables.values()
    ]
    if prod(map(len, values)) > MAX_COMBINATIONS:
        raise UsageError(
            f"{test.where}: its lists of variables give over {MAX_COMBINATIONS:,} tests; split it"
        )
    return (dict(zip(variables, each, strict=True)) for each in product(*values))


def _convert_test(source: Source, test: Test, prompt: Prompt | None, given: dict[str, Any]) -> ImportedCase:
    where, keys, folder = test.where, test.keys, source.path.parent
    description = keys.get("description")
    case = ImportedCase(where, as_text(description) if description else None, metadata=dict(keys["metadata"]))
    if tags := [as_text(tag) for _, tag in located(case.metadata.pop("tags", None), where)]:
        case.keys["tags"] = tags
    variables = given
    with case.converting(where, "vars", given):
        variables = fill_variables(given, folder)
    names = source.mapping.get("input") or (["prompt"] if "prompt" in variables else list(variables))
    if missing := [name for name in names if name not in variables]:
        raise UsageError(
            f"{where}: --map input={missing[0]} names none of the variables {', '.join(variables)}"
        )
    case.keys = {
        "input": variables[names[0]] if len(names) == 1 else {n: variables[n] for n in names}
    } | case.keys
    if prompt:
        with case.converting(prompt.where, "prompt", prompt.template):
            case.keys["input"] = render_prompt(prompt, variables, keys["options"])
    elif affixes := {key: keys["options"][key] for key in ("prefix", "suffix") if keys["options"].get(key)}:
        with case.converting(where, "prefix or suffix", affixes):
            case.keys["input"] = affixes.get("prefix", "") + case.keys["input"] + affixes.get("suffix", "")
    if given:
        case.metadata["vars"] = given
    # `options.provider` only names the judge.
    settings = {key: value for key, value in keys["options"].items() if key != "provider"} | keys
    unsupported = [key for key in _UNSUPPORTED if settings.get(key)]
    for key in unsupported:
        case.keep_unconverted(where, key, settings[key], _UNSUPPORTED[key])
    is_rewritten = bool({"transform", "postprocess", "assertScoringFunction"}.intersection(unsupported))
    add_assertions(case, keys, variables, source, is_rewritten=is_rewritten)
    return case


FORMAT = Format("a promptfoo suite", recognises, convert)
