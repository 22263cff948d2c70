import os
import sys

import pytest
from hypothesis import settings

import widenet as wn

os.environ["MPLBACKEND"] = "agg"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def restore_threads():
    threads = wn.get_num_threads()
    yield
    wn.set_num_threads(threads)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
