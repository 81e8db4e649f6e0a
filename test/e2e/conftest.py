"""Seeds every test, and keeps the ones that download models or need a scheduler out of the default run."""

import pytest
import torch

pytest.register_assert_rewrite("harness")


def pytest_addoption(parser):
    parser.addoption("--pretrained", action="store_true", help="also run the tests that download pretrained models")
    parser.addoption("--pip", action="store_true", help="also run the test that builds and installs the Python package")
    parser.addoption("--slurm", action="store_true", help="also run the tests that start Slurm")
    parser.addoption("--kubernetes", action="store_true", help="also run the tests that start kube-apiserver")
    parser.addoption("--random-layouts", type=int, default=6, metavar="N", help="how many random models to lay out")


def pytest_runtest_setup(item):
    for option in ("pretrained", "pip", "slurm", "kubernetes"):
        if item.get_closest_marker(option) and not item.config.getoption(option):
            pytest.skip(f"needs --{option}")
    torch.manual_seed(0)
