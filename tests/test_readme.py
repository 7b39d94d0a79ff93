"""The README's code runs, its links lead somewhere, and its table is the report's."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("block", "made"), [(0, "nodes"), (1, "stream"), (2, "action")])
def test_the_code_runs(block, made):
    names = {}
    exec(re.findall(r"```python\n(.*?)```", README, re.DOTALL)[block], names)
    plt.close("all")
    assert len(names[made]) > 1


def test_the_links_lead_to_files():
    links = re.findall(r"\]\((?!https:)([^)#]+)", README)
    assert links and [link for link in links if not (ROOT / link).exists()] == []


def test_the_headline_table_is_the_reports():
    table = pd.read_csv(ROOT / "figures/somlp/table1.csv", dtype=str, keep_default_na=False)
    claims = pd.read_csv(ROOT / "figures/claims.csv", index_col="id")
    assert len(table) == 14
    for row in table.itertuples():
        [line] = [line for line in README.splitlines() if line.startswith(f"| {row.method}")]
        verdict = claims.verdict[f"{row.method.split()[0].lower()}-{row.stream}"]
        ours = f"{row.ours} ± {row.spread}" if row.spread else row.ours
        assert f"| {row.published} | {ours}, {verdict} |" in line
        assert f"| {row.seeds} |" in line
