name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: bash .ci/run
      - name: Compute the whole SOC paper again, and require the committed table
        run: |
          .venv/bin/somlearn reproduce soc --profile paper --recompute
          diff figures/soc/summary.csv results/paper/soc/summary.csv
      - name: Draw the SOMLP paper from its records
        run: .venv/bin/somlearn reproduce somlp --profile paper
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: figures
          path: results/

  lowest-versions:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make lowest

  reproduce-and-verify:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: make reproduce
      - run: .venv/bin/somlearn verify --minutes 30
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: quick
          path: results/
