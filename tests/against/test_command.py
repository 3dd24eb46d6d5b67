import shlex
from pathlib import Path

import evalkit
from evalkit.store import list_runs, open_run
from tests.support.model_server import say
from tests.support.project import case, changes, words

LOOP = "import evalkit, pathlib\nagent = evalkit.ToolLoop(pathlib.Path('prompt.txt'), [])\n"


def test_a_broken_case_is_red_and_git_is_left_as_it_was(repo):
    repo.commit()
    repo.write("prompt.txt", "stashed")
    repo.git("stash")
    repo.write("prompt.txt", "staged")
    repo.git("add", "prompt.txt")
    repo.write("prompt.txt", "no")
    repo.write("notes.txt", "untracked")

    def state():
        files = sorted(path for path in (repo.root / ".git").rglob("*") if path.is_file())
        return [(path, path.read_bytes()) for path in files], (repo.root / "prompt.txt").read_text()

    before = state()
    # As in a git hook.
    repo.env["GIT_INDEX_FILE"] = str(repo.root / ".git/index")
    done = repo.run("run", "--against", "main", "--json", "--markdown", "comment.md")
    assert (done.code, done.case("a")["change"], done.case("b")["change"]) == (1, "regressed", "same")
    assert state() == before
    assert "a passed" in (repo.root / "comment.md").read_text()
    assert "--against main" in (repo.root / "comment.md").read_text()
    assert "has changed since" not in repo.run("report").output


def test_the_sides_take_turns(repo, tmp_path):
    log = tmp_path / "order.txt"
    source = "def agent(input):\n    print({!r}, end='', file=open({!r}, 'a'))\n    return 'ok'\n"
    repo.write("agent.py", source.format("o", str(log)))
    repo.commit()
    repo.write("agent.py", source.format("n", str(log)))
    assert evalkit.evaluate(root=repo.root, against="main", concurrency=1, trials=2)
    assert log.read_text() == "noononno"


def test_a_drop_is_accepted_until_the_line_is_merged(repo):
    repo.commit()
    repo.write("prompt.txt", "no")
    line = next(note for note in repo.against().to_dict()["notes"] if "is meant" in note).split(": ")[1]
    repo.write("evalkit.toml", f'agent = "agent.py:agent"\n{line.replace("the reason", "退款须审批")}\n')
    accepted = repo.against()
    assert (accepted.verdict, accepted.reasons[0]) == ("pass", "Accepted drop of a: “退款须审批”.")

    repo.write("prompt.txt", "ok")
    repo.commit()
    repo.write("prompt.txt", "no")
    lapsed = repo.against()
    assert lapsed.verdict == "fail"
    assert "lapsed" in words(lapsed)


def test_drift_is_not_blamed_on_the_change(repo, model):
    repo.write("evalkit.toml", 'agent = "agent.py:agent"\nmodel = "m"\n')
    repo.write("agent.py", LOOP)
    repo.use(model)
    model.answer(lambda request: say("ok"))
    assert repo.run("baseline").code == 0
    repo.commit()
    repo.write("prompt.txt", "Be brief.")
    model.answer(lambda request: say("no" if request["messages"][-1]["content"] == "a" else "ok"))
    drifted = repo.against()
    assert drifted.verdict == "pass"
    assert "The model or a service has drifted; this change is not to blame" in words(drifted)
    assert "the stored baseline chose which" in words(drifted)


def test_a_recorded_comparison_replays_with_no_model(repo, model):
    repo.write("evalkit.toml", 'agent = "agent.py:agent"\nmodel = "m"\n')
    repo.write("agent.py", LOOP)
    repo.commit()
    repo.write("prompt.txt", "no")
    repo.use(model)
    model.answer(lambda request: say(request["messages"][0]["content"]))
    recorded, sent = repo.against(mode="record"), len(model.requests)
    replayed = repo.against(mode="replay")
    assert (replayed.verdict, replayed.reasons, len(model.requests)) == ("fail", recorded.reasons, sent)


def test_a_run_that_stopped_goes_on_with_both_sides_at_the_same_commit(repo, model):
    repo.write(
        "evalkit.toml", 'agent = "agent.py:agent"\nmodel = "m"\nprices.m = {input = 1e6, output = 0}\n'
    )
    repo.write("agent.py", LOOP)
    repo.commit()
    repo.write("prompt.txt", "no")
    repo.use(model)
    model.answer(lambda request: say(request["messages"][0]["content"]))
    assert repo.against(max_cost=0.5, concurrency=1).verdict == "inconclusive"
    assert len(model.requests) == 1
    repo.commit()
    assert changes(repo.against(None, resume=True)) == {"a": "regressed", "b": "regressed"}
    [folder] = list_runs(repo.root / "reports/runs")
    stored = open_run(folder)
    assert len(stored.run.results + open_run(stored.baseline_folder).run.results) == len(model.requests)


def test_both_sides_meet_the_working_trees_cases_and_scorers(repo):
    repo.write("score.py", "def check(case, trace):\n    return True\n")
    repo.write("evalkit.toml", 'agent = "agent.py:agent"\nscorers = ["score.py:check"]\n')
    repo.commit()
    repo.write("prompt.txt", "ok, but")
    repo.write("score.py", "def check(case, trace):\n    return 'but' not in trace.answer\n")
    repo.cases(case("added", "a"), case("wrong", expect={"answer": "never"}))
    found = repo.against()
    assert changes(found) == {"added": "regressed", "wrong": "same"}
    assert "This change removes 2 cases" in words(found)


def test_a_shallow_clone_is_given_a_command_that_works(repo, tmp_path):
    repo.commit()
    repo.git("checkout", "--quiet", "-b", "change")
    repo.write("prompt.txt", "no")
    repo.commit()
    clone = type(repo)(tmp_path / "clone")
    repo.git("clone", "--quiet", "--depth=1", Path(repo.root).as_uri(), str(clone.root))
    refused = clone.run("run", "--against", "origin/main")
    assert refused.code == 2
    clone.git(*shlex.split(refused.stderr.split("`")[1])[1:])
    assert clone.against("origin/main").verdict == "fail"


def test_a_comparison_that_says_nothing_says_why(repo):
    repo.git("commit", "--quiet", "--allow-empty", "--message", "Start")
    assert "None of the agent's files is on main yet" in repo.against().reasons[0]
    repo.commit()
    assert "compared with itself" in repo.against().reasons[0]
