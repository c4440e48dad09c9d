import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch.schedulers.formats import write_time
from anybatch.schedulers.pbs.units import read_count, read_size, read_time, write_size

SIZES = {
    1: "1B",
    10239: "10239B",
    10240: "10kB",
    10241: "11kB",
    10485759: "10240kB",
    10485760: "10MB",
    12345678: "12MB",
    1234567890: "1178MB",
    4 * 10**9: "3815MB",
    2**32: "4096MB",
    10 * 2**30: "10GB",
    10 * 2**30 + 1: "11GB",
    15 * 10**9: "14GB",
    2**41: "2048GB",
}


def test_the_size_table():
    assert {size: write_size(size) for size in SIZES} == SIZES


@given(st.integers(1, 2**62))
def test_a_size_is_never_rounded_down_nor_up_by_more_than_a_tenth(size):
    assert size <= read_size(write_size(size)) <= size + size // 10


@pytest.mark.parametrize(
    ("text", "size"),
    [("100", 100), ("6092kb", 6092 << 10), ("1G", 1 << 30), ("10tb", 10 << 40), ("2kw", 16384), ("1.5gb", None)],
)
def test_sizes_are_binary(text, size):
    assert read_size(text) == size


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("10:30", 630), ("216:00:00", 777600), ("1:00:00:00", 86400), ("1h", None)]
)
def test_times(text, seconds):
    assert read_time(text) == seconds


@given(st.integers(0, 10**8))
def test_a_time_is_read_back(seconds):
    assert read_time(write_time(seconds)) == seconds


@given(st.text() | st.text("0123456789:.-kmgbwKK²"))
def test_any_text_is_a_number_or_unknown(text):
    assert all(isinstance(read(text), int | None) for read in (read_size, read_time, read_count))
