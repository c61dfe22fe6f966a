"""A warning fails the test that raised it, unless it is listed here.

Tests import what they share from `tests.support`. Keep this folder off `sys.path` and free of `__init__.py`:
either would let its `shared`, `backends` and `benchmarks` be imported under those bare names.
"""

import pytest

pytest.register_assert_rewrite("tests.support", "gradparity.testing")

# Each is "start of the message:category:module that it is blamed on".
OTHER_LIBRARIES_WARNINGS = [
    # The tracer follows np.matrix because users' code has it. So the tests' own losses build one, and NumPy objects.
    r"the matrix subclass is not the recommended:PendingDeprecationWarning:(tests\..*|numpy\.matrixlib\.defmatrix)$",
    # The first torch.compile imports a module of torch's that still uses torch.jit.
    r"`torch\.jit\.script_method` is deprecated:DeprecationWarning:torch\.jit\._script$",
]


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error")
    for warning in OTHER_LIBRARIES_WARNINGS:
        config.addinivalue_line("filterwarnings", f"ignore:{warning}")


@pytest.fixture(autouse=True)
def no_terminal_width(monkeypatch):
    """Parallel workers are given a COLUMNS, and output would wrap differently in them."""
    monkeypatch.delenv("COLUMNS", raising=False)


@pytest.fixture
def one_thread():
    """On tiny tensors, torch's threads only wait for the core that the other test worker has."""
    torch = pytest.importorskip("torch")

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
