"""Running the benchmarks that the public datasets declare, among their published results."""

from nextact.evaluation.benchmarks.setup import Setup, bench, prepare

__all__ = ["Setup", "bench", "prepare"]
