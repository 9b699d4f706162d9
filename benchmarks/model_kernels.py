"""The model's two kernels against their peers: python -m benchmarks.model_kernels

"Of the limit" is the time of a loop that does only the part of the work that takes longest, such as
the reads, the stores or the multiplications, as a share of the kernel's time.
"""

import argparse

from benchmarks import model_propagation, model_sgd
from benchmarks.measure import heading

PAPER_SIZE = 7_600_000, 134_000_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=500_000)
    parser.add_argument("--full", action="store_true", help="also propagate at the paper's size")
    arguments = parser.parse_args()
    heading("Model kernels")
    model_sgd.compare(arguments.players)
    size = arguments.players, 20 * arguments.players
    model_propagation.compare([size, PAPER_SIZE] if arguments.full else [size])


if __name__ == "__main__":
    main()
