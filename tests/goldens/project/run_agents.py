"""Runs every agent in the mode given, and prints each run's folder. One process spares the imports."""

import json
import sys

import evalkit

AGENTS = {
    "loop": ("cases/loop.yaml", "shop.py:agent"),
    "loop-streamed": ("cases/one.yaml", "shop.py:streamed"),
    "loop-responses": ("cases/one.yaml", "shop.py:responses"),
    "program": ("cases/program.yaml", "cmd:python program.py {input}"),
    "async": ("cases/async.yaml", "coroutines.py:agent"),
    "functions": ("cases/functions.yaml", "functions.py:agent"),
}

folders = {}
for name, (cases, agent) in AGENTS.items():
    # The SDKs that the functions import are not safe to import from several threads at once.
    concurrency = 1 if name == "functions" else 8
    run = evalkit.evaluate(
        agent, [cases], mode=sys.argv[1], reports=f"agents/{name}", concurrency=concurrency
    )
    folders[name] = str(run.folder)
print(json.dumps(folders))
