"""The manual's examples run, and its links lead somewhere."""

import re
import sys
import types
from pathlib import Path
from urllib.parse import unquote, urlsplit

import matplotlib.pyplot as plt
import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

every_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix()
)


def parse(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def examples(page):
    """Each Python block, compiled so that a traceback shows the page's own line numbers."""
    for token in parse(page):
        if token.type == "fence" and token.info.split()[:1] == ["python"]:
            yield compile("\n" * (token.map[0] + 1) + token.content, str(page), "exec")


def links(page):
    for block in parse(page):
        for token in block.children or []:
            if target := token.attrGet("href") or token.attrGet("src"):
                yield target


def intercepts(page):
    """The fragment that GitHub gives each heading."""
    tokens = parse(page)
    titles = [tokens[i + 1] for i, token in enumerate(tokens) if token.type == "heading_open"]
    texts = ["".join(part.content for part in title.children) for title in titles]
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts}


def resolves(page, link):
    url = urlsplit(link)
    if url.scheme or url.netloc:
        return True
    target = (page.parent / unquote(url.path)).resolve() if url.path else page
    if not (target.exists() and target.is_relative_to(ROOT)):
        return False
    return not url.fragment or target.suffix != ".md" or unquote(url.fragment) in intercepts(target)


@every_page
@pytest.mark.filterwarnings("ignore::linkfit.LinkfitWarning", "ignore:.*is non-interactive")
def test_examples_run(page, tmp_path, monkeypatch):
    # A real __main__, so that classes defined on a page behave as they do in a reader's script.
    script = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    try:
        for example in examples(page):
            exec(example, vars(script))
    finally:
        plt.close("all")


@every_page
def test_relative_links_resolve(page):
    assert [link for link in links(page) if not resolves(page, link)] == []
