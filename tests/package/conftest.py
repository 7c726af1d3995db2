"""Fixtures of the Python package's tests. They import torch outright, so they never skip for it."""

import pytest
import torch
from harness.downloads import download


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    """A device of torch."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return torch.device(request.param)


@pytest.fixture(autouse=True)
def one_thread():
    """Several workers share the cores, so threads that spin would only be in each other's way."""
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def smollm2(smollm2):
    """transformers needs one more file than the binary does, and child processes are offline."""
    download(smollm2, "tokenizer_config.json")
    return smollm2
