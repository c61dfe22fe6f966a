"""What the benchmark ran on, and the most that this machine can do."""

import os
import platform
import timeit
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_info, threadpool_limits

PACKAGES = ("gradparity", "numpy", "torch", "jax", "jaxlib", "tensorflow", "keras", "numba")


def describe(threads: int, device: str) -> dict[str, object]:
    versions = {}
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {
        "cpu": _cpu(),
        "cores": os.cpu_count(),
        "threads": threads,
        "device": device,
        "memory_bytes": psutil.virtual_memory().total,
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "blas": _blas(),
        "versions": versions,
    }


def _blas() -> str | None:
    """NumPy's. SciPy brings a second one, if the user's code imports it."""
    libraries = [library for library in threadpool_info() if library["user_api"] == "blas"]
    library = max(libraries, key=lambda library: "numpy" in library["filepath"], default=None)
    return library and f"{library['internal_api']} {library['version']} {library.get('architecture', '')}".strip()


def _cpu() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def limits(threads: int) -> dict[str, object]:
    """Operations a second in a large square matrix product, and bytes a second read from main memory."""
    flops = {}
    with threadpool_limits(threads):
        for dtype in ("float64", "float32"):
            a = np.ones((1024, 1024), dtype)
            flops[dtype] = 2 * 1024**3 / min(timeit.repeat("a @ a", globals={"a": a}, number=1, repeat=5))
    parts = np.array_split(np.ones(2**25), threads)
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        seconds = min(timeit.repeat(lambda: list(pool.map(np.dot, parts, parts)), number=1, repeat=5))
    return {"flops": flops, "bytes_per_s": 2**28 / seconds}
