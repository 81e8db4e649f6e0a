"""Seeds every test, and keeps the ones that download models out of the default run."""

import pytest
import torch

pytest.register_assert_rewrite("harness")


def pytest_addoption(parser):
    parser.addoption("--pretrained", action="store_true", help="also run the tests that download pretrained models")
    parser.addoption("--random-layouts", type=int, default=6, metavar="N", help="how many random models to lay out")


def pytest_runtest_setup(item):
    if item.get_closest_marker("pretrained") and not item.config.getoption("pretrained"):
        pytest.skip("needs --pretrained")
    torch.manual_seed(0)
