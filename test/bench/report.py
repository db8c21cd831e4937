"""The table of results, on the terminal and in the manual."""

import os
import platform
import re
from pathlib import Path
from statistics import median
from typing import NamedTuple

from method import Result
from session import Session

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGE = DOCS / "performance.md"
BEGIN, END = "<!-- bench:begin -->", "<!-- bench:end -->"
MULTIPLES = {"s": [(1, " s"), (1e-3, " ms"), (1e-6, " µs")],
             "B": [(1e9, " GB"), (1e6, " MB"), (1e3, " kB"), (1, " B")]}


class Row(NamedTuple):
    row: str
    work: str
    ours: str
    baseline: str
    ratio: str
    spread: str
    target: str
    met: str


def quantity(value: float, unit: str) -> str:
    if unit == "×":
        return f"{value:.2f}×"
    multiples = MULTIPLES.get(unit, [(1, unit)])
    size, name = next((m for m in multiples if value >= m[0]), multiples[-1])
    value /= size
    return f"{value:.0f}{name}" if value >= 100 else f"{value:.3g}{name}"


def to_row(name: str, result: Result) -> Row:
    """The ratio is the median of the rounds' ratios, and the spread their least and greatest."""
    pairs = list(zip(result.ours, result.baseline))
    unit = "×" if pairs else result.unit
    if result.at_least is not None:
        scores = [baseline / ours for ours, baseline in pairs]
        target = f"speed ≥ {result.at_least:.3g}×"
        met = median(scores) >= result.at_least
    else:
        assert result.at_most is not None
        scores = [ours / baseline for ours, baseline in pairs] or list(result.ours)
        target = (f"cost ≤ {result.at_most:.2g}×" if pairs
                  else f"≤ {quantity(result.at_most, unit)}")
        met = median(scores) <= result.at_most
    return Row(
        f"{name}/{result.part}" if result.part else name, result.work,
        quantity(median(result.ours), result.unit),
        quantity(median(result.baseline), result.unit) if pairs else "",
        quantity(median(scores), unit) if pairs else "",
        f"{quantity(min(scores), unit)} to {quantity(max(scores), unit)}" if scores[1:] else "",
        target, "yes" if met else "**no**")


def table(rows: list[Row], aligned: bool = False) -> str:
    header = Row(*Row._fields)
    widths = [max(map(len, column)) if aligned else 3 for column in zip(header, *rows)]
    lines = [header, Row(*("-" * width for width in widths)), *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def describe_machine(db: Session) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    settings = ", ".join(f"`{name} = {db.run(f'SHOW {name}')}`" for name in
                         ("fsync", "synchronous_commit", "shared_buffers", "work_mem"))
    return (f"{models[0] if models else platform.machine()}, {os.cpu_count()} cores,"
            f" {memory:.0f} GB of memory, {platform.system()}."
            f" PostgreSQL {db.run('SHOW server_version').split()[0]} with {settings}.")


def merge_into_page(rows: list[Row], machine: str, order: list[str]) -> list[Row]:
    """Replaces the rows of the benchmarks that ran, and returns the whole table."""
    page = PAGE.read_text("utf-8") if PAGE.exists() else "# Performance\n"
    if BEGIN not in page:
        page += f"\n{BEGIN}\n{END}\n"
    before, _, rest = page.partition(BEGIN)
    old, _, after = rest.partition(END)

    def benchmark(row: Row) -> str:
        return row.row.partition("/")[0]

    old_rows = [Row(*(cell.strip() for cell in line.split("|")[1:-1]))
                for line in old.splitlines() if line.startswith("|")]
    others = set(order) - set(map(benchmark, rows))
    merged = sorted(rows + [row for row in old_rows if benchmark(row) in others],
                    key=lambda row: order.index(benchmark(row)))
    PAGE.write_text(f"{before}{BEGIN}\n\n{table(merged)}\n\n{machine}\n\n{END}{after}", "utf-8")
    return merged
