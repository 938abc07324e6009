"""Compares output with a reviewed copy. After a deliberate change, run `make golden` and read the diff."""

import os


def assert_as_reviewed(text, reviewed):
    if os.environ.get("REWRITE_GOLDEN"):
        reviewed.write_text(text)
    assert text == reviewed.read_text(), __doc__
