"""Runs the manual's samples, and follows its links."""

import re
from pathlib import Path

import pytest

from safechat import Policy
from safechat_server.config import read_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("adapters/*/*.md"))]


def samples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "code",
    [code for page in PAGES for code in samples(page, "python")],
    ids=lambda code: code[-40:],
)
def test_a_python_sample_holds(code):
    assert "assert " in code
    exec(code, {})


def test_the_toml_samples_load(tmp_path, monkeypatch):
    path = tmp_path / "sample.toml"
    path.write_text(*samples(ROOT / "docs/policy.md", "toml"))
    assert Policy.from_toml(path).replies["blocked"] == "Not here."
    path.write_text(*samples(ROOT / "docs/server.md", "toml"))
    for variable in re.findall(r'_env = "(\w+)"', path.read_text()):
        monkeypatch.setenv(variable, "set")
    assert list(read_config(path).hooks) == ["reviews", "slack"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./@-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or f"# {anchor}\n".replace("-", " ") in target.read_text("utf-8").lower()
