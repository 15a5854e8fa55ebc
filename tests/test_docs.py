"""The manual's examples run and print what it quotes, and its links lead somewhere."""

import ast
import io
import re
import sys
import types
from contextlib import redirect_stdout
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?")

every_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix()
)


def parse(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def examples(page):
    """Yield each Python block, with the tokens that follow it up to the next one or a heading."""
    tokens = parse(page)
    for at, token in enumerate(tokens):
        if is_python(token):
            yield token, list(takewhile(is_commentary, tokens[at + 1 :]))


def is_python(token):
    return token.type == "fence" and token.info.split()[:1] == ["python"]


def is_commentary(token):
    return not is_python(token) and token.type != "heading_open"


def run(block, page, script):
    """Run a block, and yield what each statement prints with the comment that ends it."""
    source = "\n" * (block.map[0] + 1) + block.content  # A traceback then has the page's own lines.
    for statement in ast.parse(source).body:
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(ast.Module([statement], []), str(page), "exec"), vars(script))
        last_line = source.splitlines()[statement.end_lineno - 1]
        yield printed.getvalue(), last_line.partition("  # ")[2]


def lines(text):
    return "".join(f"\n{line.rstrip()}" for line in text.splitlines()) + "\n"


def unprinted(text, printed):
    """List the numbers in a text that no printed number rounds to, as it is or as a percentage."""
    values = [float(number.replace(",", "")) for number in NUMBER.findall(printed)]

    def is_printed(number):
        quoted, places = float(number.replace(",", "")), len(number.partition(".")[2])
        scales = (1, 100) if re.search(rf"{number}%|percentage points", text) else (1,)
        return any(abs(v * k - quoted) <= 0.5 * 10**-places for v in values for k in scales)

    return [number for number in NUMBER.findall(text) if not is_printed(number)]


def misquoted(outputs, commentary, analysis):
    """Yield whatever is quoted in an example's comments, or after it, and was not printed."""
    printed = "".join(output for output, _ in outputs)
    for output, comment in outputs:
        if output:
            yield from (part for part in comment.split("...") if part.strip() not in output)
    first = commentary[0] if commentary else None
    if first and first.info == "text" and lines(first.content) not in lines(printed):
        yield first.content
    if analysis:  # Its prose reads out the results.
        prose = (part for token in commentary for part in token.children or ())
        text = " ".join(part.content for part in prose if part.type == "text")
        yield from unprinted(text.replace("95% interval", ""), printed)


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
def test_examples_run_and_print_what_is_quoted(page, tmp_path, monkeypatch):
    # A real __main__, so that classes defined on a page behave as they do in a reader's script.
    script = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    stale = []
    try:
        with pd.option_context("display.max_columns", None, "display.width", 200):
            for block, commentary in examples(page):
                outputs = list(run(block, page, script))
                quotes = misquoted(outputs, commentary, analysis=page.parent.name == "examples")
                stale += [f"after line {block.map[0] + 1}: {quote}" for quote in quotes]
    finally:
        plt.close("all")
    assert not stale, "\n".join(stale)


@every_page
def test_relative_links_resolve(page):
    assert [link for link in links(page) if not resolves(page, link)] == []
