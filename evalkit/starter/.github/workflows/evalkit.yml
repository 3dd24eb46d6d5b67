name: evalkit

on:
  pull_request:
  push:
    branches: [main, master]

permissions:
  contents: read

jobs:
  eval:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # --against needs the commit that the pull request branched from.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # It must list `evalkit-agents @ git+URL` (`evalkit` on PyPI is another project), and what the agent needs.
      - run: pip install -r requirements.txt
      # The verdict also goes to the job's summary page, which needs no permission to write.
      - name: evalkit run
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          OPENAI_BASE_URL: ${{ secrets.OPENAI_BASE_URL }}
          # Empty unless this is a pull request.
          BASE: ${{ github.base_ref }}
        run: |
          # A missing secret is empty text, which an OpenAI client would take for an address.
          test -n "$OPENAI_BASE_URL" || unset OPENAI_BASE_URL
          # A pull request from a fork gets no secrets, so it is judged on the recordings. If it changes a
          # prompt, the run is inconclusive (exit 3) until a maintainer records it.
          test -n "$OPENAI_API_KEY" || export EVALKIT_MODE=replay
          # With a key, a pull request is compared with the branch that it merges into, and not the baseline.
          if test -n "$BASE" && test -n "$OPENAI_API_KEY"; then set -- --against "origin/$BASE"; fi
          evalkit run "$@" --junit reports/runs/junit.xml --markdown reports/runs/comment.md
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: evalkit-report
          path: reports/runs
