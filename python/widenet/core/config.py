"""Threads, and a report of how widenet is running."""

from .arguments import positive_integer
from .extension import LEVEL, LEVELS, native
from .version import __version__


def get_num_threads() -> int:
    """Return how many threads a call from this thread may use."""
    return native.num_threads()


def set_num_threads(count: int) -> None:
    """Use up to `count` threads, from 1 to 1,024. No result depends on it.

    It holds for calls from every Python thread. threadpoolctl's limits override it while they
    last. A build without OpenMP always uses one thread.
    """
    native.set_num_threads(positive_integer(count, "count", most=native.MAX_THREADS))


def show_config() -> None:
    """Print the instruction set in use, the threads, and the versions behind this build."""
    threading = "OpenMP" if native.HAS_OPENMP else "built without OpenMP"
    print(f"widenet {__version__}")
    print(f"instruction set: {LEVEL}, {native.VECTOR_BITS}-bit (available: {', '.join(LEVELS)})")
    print(f"threads: {get_num_threads()} ({threading})")
    print(f"Eigen: {native.EIGEN_VERSION}")
    print(f"compiler: {native.COMPILER}")
