"""The snippets of the README and the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page):
    """Each as its language and its text."""
    return re.findall(r"^ *```(\S*)\n(.*?)^ *```$", PAGES[page].read_text(), re.DOTALL | re.M)


def snippets(page, language):
    return [text for its, text in blocks(page) if its == language]


def pages_with(language):
    return [page for page in PAGES if snippets(page, language)]


def promised_output(script):
    return re.findall(r"^ *print\(.*\)  # (.*)$", script, re.M)
