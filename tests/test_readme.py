"""The README's code runs, and its links lead somewhere."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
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
