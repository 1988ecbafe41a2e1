"""A program that is written against one release keeps working in the later ones."""

import public_names


def test_no_public_name_has_gone_and_the_new_ones_are_recorded():
    current, recorded = public_names.current(), public_names.recorded()
    assert sorted(recorded - current) == [], "users' programs rely on these"
    assert sorted(current - recorded) == [], "run tests/promises/public_names.py"
