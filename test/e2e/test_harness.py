"""The comparison that every other test relies on must notice a wrong result."""

import pytest
import torch
from torch import inf, nan

from harness import assert_close

EXPECTED = torch.tensor([100.0, 0.0, nan, inf])


def test_rounding_is_measured_against_the_largest_finite_value():
    assert_close(torch.tensor([100.0, 0.009, nan, inf]), EXPECTED)


@pytest.mark.parametrize(
    "actual, expected",
    [
        (torch.tensor([100.0, 0.011, nan, inf]), EXPECTED),
        (torch.tensor([100.0, nan, nan, inf]), EXPECTED),
        (torch.tensor([100.0, 0.0, 0.0, inf]), EXPECTED),
        (torch.tensor([100.0, 0.0, nan, -inf]), EXPECTED),
        (EXPECTED.double(), EXPECTED),
        (EXPECTED[None], EXPECTED),
        (torch.tensor([1e-9]), torch.tensor([0.0])),
        (torch.tensor([2**60 + 1]), torch.tensor([2**60])),
        ([EXPECTED], [EXPECTED, EXPECTED]),
    ],
)
def test_difference_is_noticed(actual, expected):
    with pytest.raises(AssertionError):
        assert_close(actual, expected)
