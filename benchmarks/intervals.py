"""Measure how often the intervals of `estimate` hold the truth, in simulated surveys."""

import argparse

import numpy as np

from tussock.analysis.correction import corrected_total


def survey_cells(rng: np.random.Generator, recall: float, clumping: float) -> tuple:
    """Return each cell's area, and its true and mapped cover and count.

    The model misses small plants more often, is better in some cells than in others, draws
    outlines 15% too small, and adds false alarms.
    """
    cells = 2000
    area = np.where(rng.random(cells) < 0.1, rng.uniform(1, 25, cells), 25)
    count = rng.poisson(rng.gamma(1 / clumping, 0.2 * clumping, cells) * area)
    cell = np.repeat(np.arange(cells), count)
    size = rng.normal(0, 0.7, len(cell))
    odds = np.log(recall / (1 - recall)) + size + rng.normal(0, 0.5, cells)[cell]
    found = rng.random(len(cell)) < 1 / (1 + np.exp(-odds))
    plant, false = 0.3 * np.exp(size), rng.poisson(0.2 * (1 - recall) / 3 * area)
    drawn = found * plant * rng.normal(0.85, 0.1, len(cell))
    cover = np.bincount(cell, plant, cells), np.bincount(cell, drawn, cells) + 0.15 * false
    return area, cover, (count, np.bincount(cell, found, cells) + false)


def coverage(surveys: int) -> None:
    print(
        "quadrats recall plants   | 95% intervals that hold: cover count | half-width: cover count"
    )
    for quadrats in (30, 60, 150):
        for recall, plants, clumping in [
            (0.7, "even", 0.05),
            (0.7, "clumped", 1),
            (0.9, "clumped", 1),
        ]:
            rng = np.random.default_rng(0)
            held, width = np.zeros(2), np.zeros(2)
            for _ in range(surveys):
                area, cover, count = survey_cells(rng, recall, clumping)
                units = cover[1].sum() / count[1].sum(), 1
                for at, (true, mapped) in enumerate((cover, count)):
                    sample = (one[:quadrats] for one in (true, mapped, area))
                    _, low, high = corrected_total(*sample, mapped.sum(), area.sum(), units[at])
                    held[at] += (low <= true.sum() <= high) / surveys
                    width[at] += (high - low) / 2 / true.sum() / surveys
            shares = "  ".join(f"{share:6.1%}" for share in (*held, *width))
            print(f"{quadrats:8} {recall:6} {plants:8} | {shares}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=1000)
    coverage(parser.parse_args().surveys)
