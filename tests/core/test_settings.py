import os
from pathlib import Path

import pytest

from evalkit.api.settings import load_settings
from evalkit.core.settings import JudgeSettings, Settings
from evalkit.errors import UsageError


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    (project.root / ".git").mkdir()
    monkeypatch.chdir(project.root)


def problems(**options):
    with pytest.raises(UsageError) as raised:
        load_settings(**options)
    return list(raised.value.problems)


def test_no_settings_file_is_needed(project):
    assert load_settings(cases=(), model=None) == Settings(root=project.root)


def test_options_beat_the_environment_which_beats_dotenv_and_the_file(project, monkeypatch):
    project.write(
        "evalkit.toml", "trials = 1\nconcurrency = 1\nretries = 1\ntimeout = 1\n[judge]\nvotes = 3\n"
    )
    project.write(
        ".env", "EVALKIT_TRIALS=2\nEVALKIT_CONCURRENCY=2\nEVALKIT_RETRIES=2\nOPENAI_API_KEY=from-file\n"
    )
    monkeypatch.setenv("EVALKIT_TRIALS", "3")
    monkeypatch.setenv("EVALKIT_CONCURRENCY", "3")
    settings = load_settings(trials=4, judge_model="big")
    assert (settings.trials, settings.concurrency, settings.retries, settings.timeout) == (4, 3, 2, 1)
    assert settings.judge == JudgeSettings(model="big", votes=3)
    assert os.environ["OPENAI_API_KEY"] == "from-file"


def test_variables_reach_tables_and_lists(monkeypatch):
    monkeypatch.setenv("EVALKIT_JUDGE_BASE_URL", "http://127.0.0.1:1/v1")
    monkeypatch.setenv("EVALKIT_PARAMS", '{"temperature": 0}')
    monkeypatch.setenv("EVALKIT_CASES", "mine")
    monkeypatch.setenv("EVALKIT_MODEL", "")
    settings = load_settings()
    assert (settings.judge.base_url, settings.params) == ("http://127.0.0.1:1/v1", {"temperature": 0})
    assert (settings.cases, settings.model) == ((Path("mine"),), None)


def test_evalkit_toml_is_read_in_place_of_pyproject(project):
    project.write("pyproject.toml", '[tool.evalkit]\nmodel = "a"\ntrials = 2\n')
    assert load_settings().model == "a"
    project.write("evalkit.toml", 'model = "b"\n')
    assert (load_settings().model, load_settings().trials) == ("b", None)


def test_from_a_subfolder_settings_keep_their_root_and_options_are_relative_to_here(project, monkeypatch):
    project.write("evalkit.toml", 'reports = "out"\n')
    monkeypatch.chdir(project.write("sub/bot.py", "").parent)
    settings = load_settings(cases=["x.jsonl"], agent="bot.py:agent", baseline="old")
    assert (settings.runs_folder, settings.agent) == (project.root / "out/runs", "sub/bot.py:agent")
    assert (settings.case_paths, settings.baseline_folder) == (
        (project.root / "sub/x.jsonl",),
        project.root / "sub/old",
    )


def test_the_search_stops_at_the_edge_of_a_project(project, monkeypatch):
    project.write("evalkit.toml", 'model = "outer"\n')
    monkeypatch.chdir(project.write("inner/pyproject.toml", '[project]\nname = "x"\n').parent)
    assert load_settings().model is None


def test_every_problem_is_listed_where_it_was_set(project, monkeypatch):
    project.write(
        "pyproject.toml",
        """
        [tool.other]
        modle = 1
        [tool.evalkit]
        modle = "a"
        [tool.evalkit.judge]
        vote = 2
        [tool.evalkit.defaults]
        max_steps = "4"
        """,
    )
    monkeypatch.setenv("EVALKIT_MODE", "replya")
    assert sorted(problems(trials=0)) == [
        "--trials: trials: must be greater than 0, not 0",
        "EVALKIT_MODE: mode: must be 'live', 'record' or 'replay', not the text 'replya'",
        "pyproject.toml:4: unknown key 'modle'; did you mean 'model'?",
        "pyproject.toml:6: judge: unknown key 'vote'; did you mean 'votes'?",
        "pyproject.toml:8: defaults.max_steps: must be a whole number, not the text '4'",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("trials = 1\nmodel = gpt\n", "evalkit.toml:2: not valid TOML"),
        ("min_pass_rate = 90\n", "evalkit.toml:1: min_pass_rate: must be less than or equal to 1"),
        ("min_pass_rate = nan\n", "evalkit.toml:1: min_pass_rate"),
        ("\nmax_steps = 3\n", "evalkit.toml:2: unknown key 'max_steps'; it belongs inside 'defaults'"),
        ("params = " + "[" * 5000 + "]" * 5000, "evalkit.toml:1: nested deeper"),
        ('redact = ["("]', "redact: the pattern '(' is not a regular expression"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_explained(project, text, cause):
    (project.root / "evalkit.toml").write_text(text)
    assert problems()[0].startswith(cause)


def test_a_key_written_into_the_settings_is_not_repeated(project):
    project.write("evalkit.toml", 'api_key = "abc-123-secret"\napi_key_env = "abc-123-secret"\n')
    found = problems()
    assert len(found) == 2 and "secret" not in "".join(found)


def test_files_saved_on_windows_read_the_same(project):
    (project.root / "evalkit.toml").write_bytes(
        '\ufeffmodel = "通义"\r\n[defaults]\r\nanswer = 2026-03-14\r\n'.encode()
    )
    (project.root / ".env").write_bytes(b"\xef\xbb\xbfEVALKIT_TRIALS=2\r\n")
    settings = load_settings()
    assert (settings.model, settings.defaults.answer, settings.trials) == ("通义", "2026-03-14", 2)


def test_the_manual_names_every_key_and_its_example_loads(project):
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text("utf-8")
    keys = [
        *Settings.model_fields.keys() - {"root", "judge", "swap"},
        *(f"judge.{key}" for key in JudgeSettings.model_fields),
    ]
    assert [key for key in keys if f"`{key}`" not in manual] == []
    project.write("evalkit.toml", manual.split("```toml")[1].split("```")[0])
    assert load_settings().defaults.max_steps == 8
