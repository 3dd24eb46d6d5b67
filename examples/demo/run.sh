#!/bin/sh
# Edits a prompt in three places, in a temporary git repository. The gate goes red, and blame finds the guilty
# line. The replies are recordings of a real model, so no key is needed.
#
# To record them again, empty recordings/, serve the model, and run: OPENAI_BASE_URL=... run.sh record
set -eu
export EVALKIT_MODE="${1:-replay}"
[ "$EVALKIT_MODE" = record ] || unset OPENAI_BASE_URL OPENAI_API_KEY
demo=$(cd "$(dirname "$0")" && pwd)
project=$(mktemp -d "${TMPDIR:-/tmp}/evalkit-demo.XXXXXX")

show() { printf '\n$ %s\n' "$*"; "$@"; }

cp -R "$demo/project/." "$project"
cd "$project"
mkdir reports
ln -s "$demo/recordings" reports/recordings
printf 'reports/\n__pycache__/\n' > .gitignore

unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_PAGER=cat
git init --quiet --initial-branch=main
git add --all
git -c user.name=Demo -c user.email=demo@example.com commit --quiet --message "Open the shop"
cp "$demo/edited_prompt.md" prompt.md

show git diff
# This one is meant to go red.
code=0
show evalkit run --against main || code=$?
test "$code" -eq 1
show evalkit blame
show git apply reports/runs/*/blame.patch
show git diff --unified=0

printf '\nThe recorded times include waiting for a busy server, so they say nothing of the model.\n'
printf 'The reports are under %s\n' "$project"
