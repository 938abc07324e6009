import contextlib
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.units import format_mib, format_span, parse_mib, parse_span


@pytest.mark.parametrize(
    ("text", "mib"),
    [("4GiB", 4096), ("4 gb", 4096), (" 4G ", 4096), ("1.5GiB", 1536), ("1KiB", 1), ("2TB", 2 * 1024**2)],
)
def test_sizes(text, mib):
    assert parse_mib(text) == mib


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("2 min", 120), ("1h30m", 5400), ("1H 30M", 5400), ("0.5s", 0.5)]
)
def test_spans(text, seconds):
    assert parse_span(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "4", "-1GiB", "1,5GiB", "4 GiBs", "1e3MiB", "2m30", "5ms", "\u0664GiB"])
def test_what_is_ambiguous_is_refused_with_an_example(text):
    for parse in (parse_mib, parse_span):
        with pytest.raises(ValueError, match="such as"):
            parse(text)


@given(st.integers(0, 10**9), st.sampled_from(["MiB", "mb", " M", " MIB"]))
def test_a_size_is_the_same_in_any_spelling(mib, unit):
    assert parse_mib(f"{mib}{unit}") == mib


@given(st.integers(1, 2**45))
def test_a_printed_size_reads_back_within_its_rounding(mib):
    assert parse_mib(format_mib(mib)) == pytest.approx(mib, rel=0.051)


@given(st.integers(0, 10**8))
def test_a_printed_span_reads_back_within_its_two_units(seconds):
    assert seconds * 23 / 25 <= parse_span(format_span(timedelta(seconds=seconds))).total_seconds() <= seconds


@given(st.text() | st.from_regex(r"[0-9. ]{0,40}[a-zA-Z]{0,4}", fullmatch=True))
def test_any_text_gives_an_amount_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        assert parse_mib(text) >= 0
    with contextlib.suppress(ValueError):
        assert parse_span(text) >= timedelta(0)
