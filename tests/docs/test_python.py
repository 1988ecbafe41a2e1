import importlib.util
import sys

import pytest
from manual import pages_with, promised_output, snippets
from programs import call


@pytest.mark.parametrize("page", pages_with("python"))
def test_the_python_prints_what_it_says(page, folder, root, monkeypatch):
    """A page's snippets are one script. Those for PyTorch are left out where that is missing."""
    parts = snippets(page, "python")
    if not importlib.util.find_spec("torch"):
        parts = [text for text in parts if "import torch" not in text]
    monkeypatch.setenv("PYTHONPATH", str(root / "build/python"))
    script = "\n".join(parts)
    assert call(sys.executable, "-c", script).splitlines() == promised_output(script) != []
