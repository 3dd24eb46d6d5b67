"""`evalkit check`: validate the suite without running it."""

from pathlib import Path


def check(*cases: Path, agent: str | None = None, schema: bool = False) -> int:
    """List every problem in the settings and the cases, without calling a model.

    Args:
        cases: Case files or folders. Unless told, those in the settings.
        agent: The agent whose tool definitions the cases are checked against.
        schema: Print the JSON Schema of the case format, for editors, and check nothing.
    """
    from evalkit.core.jsontext import to_json
    from evalkit.core.words import plural

    if schema:
        from evalkit.suite.schema import case_schema

        print(to_json(case_schema(), indent=2))
        return 0

    from evalkit.api.check import check_suite
    from evalkit.api.settings import load_settings

    suite = check_suite(load_settings(cases=cases, agent=agent))
    print(f"{plural(len(suite.cases), 'case')}, no problems.")
    return 0
