"""A warning fails the test that raised it, unless it is listed here.

Tests import what they share from `tests.support`. Keep this folder off `sys.path` and free of `__init__.py`:
either would let its `shared`, `backends` and `benchmarks` be imported under those bare names.
"""

import pytest

pytest.register_assert_rewrite("tests.support", "gradparity.testing")

OTHER_LIBRARIES_WARNINGS = []


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error")
    for warning in OTHER_LIBRARIES_WARNINGS:
        config.addinivalue_line("filterwarnings", f"ignore:{warning}")
