"""Whatever is public keeps working, so no line may leave `surface.txt`.

A signature may only gain optional arguments that come last or are keyword-only.
"""

from tests.compatibility.surface import PINNED, describe


def test_the_public_surface_is_as_pinned():
    pinned, present = set(PINNED.read_text().splitlines()), set(describe())
    assert sorted(pinned - present) == [], "programs rely on these"
    assert sorted(present - pinned) == [], "if these are public for good, pin them"
