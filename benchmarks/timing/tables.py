"""Markdown tables."""

from collections.abc import Iterable, Sequence

from .programs import Timing


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def comparison(timings: Sequence[Timing]) -> str:
    header = ["Run", "Mpx", "Seconds", "CPU seconds", "Mpx/s", "First row's lead", "Peak MB"]
    rows = [
        [
            one.name,
            f"{one.mpx:,.5g}",
            f"{one.usage.seconds:.2f}",
            f"{one.usage.cpu_seconds:.2f}",
            f"{one.speed:.3g}",
            f"{timings[0].speed / one.speed:.2f}x",
            f"{one.usage.peak_bytes / 1e6:,.0f}",
            f"{one.objects:,}",
        ]
        for one in timings
    ]
    return table([*header, "Objects"], rows)
