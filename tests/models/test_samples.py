import os
import re
import sys

import pytest
from PIL import Image
from programs import call


@pytest.fixture
def sample(root, tmp_path):
    environment = {**os.environ, "TAUT_PYTHON": sys.executable}
    return lambda name: call(root / "samples/run", name, cwd=tmp_path, env=environment)


def test_the_cat_is_named(sample):
    first = sample("classify").splitlines()[0]
    assert re.fullmatch(r" *\d\d\.\d%  (tabby|tiger cat|Egyptian cat).*", first)


def test_the_digits_are_read(sample):
    count, right = re.search(r"Of (\d+) digits .* (\d+) are read", sample("digits")).groups()
    assert int(right) / int(count) > 0.97


def test_the_cup_is_found_and_drawn(sample, tmp_path):
    left, top, _, bottom = map(int, re.search(r"cup at \[(.*)\]", sample("detect"))[1].split(","))
    assert Image.open(tmp_path / "detections.png").getpixel((left + 1, (top + bottom) // 2)) == (
        255,
        255,
        0,
    )


def test_the_questions_are_answered(sample):
    answers = re.findall(r"^  (.*)", sample("answer"), re.M)
    assert answers == ["1890", "John Fowler and Benjamin Baker", "steel"]


def test_the_chat_answers(sample):
    assert "Paris" in sample("chat")


def test_the_recommender_beats_the_mean(sample):
    shown = sample("recommend")
    ours, plain = re.search(r"off by (\S+) stars; the mean, by (\d\.\d+)", shown).groups()
    assert float(ours) < 0.9 * float(plain)
    assert len(re.findall(r"^  \d\.\d  \S", shown, re.M)) == 5
