"""The functions that CPU code approximates in f32 keep to the error that the docs state."""

import pytest
import torch

from harness import assert_identical, export, translate

MOST_ERROR = 4e-7


@pytest.mark.parametrize("function", [torch.exp, torch.erf, torch.tanh])
def test_relative_error(function, tmp_path):
    plan = translate(export(function, [[torch.ones(2)], [torch.ones(3)]], tmp_path), tmp_path / "p")
    x = torch.cat([torch.linspace(-86, 88, 10**6), torch.linspace(-5, 5, 10**6), torch.logspace(-30, 0, 10**4)])
    (actual,) = plan.run([x])
    exact = function(x.double())
    assert ((actual - exact).abs() <= MOST_ERROR * exact.abs()).all()
    if function is not torch.exp:
        assert actual.abs().max() == 1
    ends = torch.tensor([0.0, 1e30, -1e30, torch.inf, -torch.inf, torch.nan])
    assert_identical(plan.run([ends]), [function(ends)])
