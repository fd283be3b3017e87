"""Compares Sluis with other ways to run code, and with its own targets. See docs/performance.md."""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import (
    chart,
    contenders,
    everyday,
    fetching,
    jobs,
    neighbours,
    ratios,
    report,
    scale,
    service,
    tables,
)
from support.gateway import PYTHON

TABLES = {
    "ratios": ratios,
    "tables": tables,
    "contenders": contenders,
    "everyday": everyday,
    "fetching": fetching,
    "service": service,
    "scale": scale,
    "neighbours": neighbours,
}


def parse_arguments():
    listing = "\n".join(f"  {name:<12}{' '.join(table.FIGURES)}" for name, table in TABLES.items())
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"tables and their figures:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="a table or a figure; all by default")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the contenders' medians as SVG")
    parser.add_argument(
        "--runs", type=int, default=1, metavar="N", help="measure N times, and give the medians"
    )
    parser.add_argument("--list", action="store_true", help="print the chosen figures, and measure nothing")
    arguments = parser.parse_args()

    names = arguments.names or list(TABLES)
    known = {*TABLES, *(figure for table in TABLES.values() for figure in table.FIGURES)}
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no such table or figure: {unknown[0]}. There are:\n{listing}")
    chosen = {
        table: [figure for figure in table.FIGURES if name in names or figure in names]
        for name, table in TABLES.items()
    }
    if arguments.runs < 1:
        parser.error("--runs takes a number from 1")
    if arguments.chart and not chosen[contenders]:
        parser.error("--chart draws the table `contenders`, so name that or some of its figures")
    if arguments.chart and not arguments.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {arguments.chart.parent}")
    if arguments.list:
        print(*(figure for figures in chosen.values() for figure in figures), sep="\n")
        parser.exit()
    return chosen, arguments.chart, arguments.runs


def print_machine():
    ask = "import pandas, sys; print(f'Python {sys.version.split()[0]}, pandas {pandas.__version__}', end='')"
    versions = f"Linux {platform.release()}, {subprocess.check_output([PYTHON, '-c', ask], text=True)}"
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}, {versions}")


def measure(table, names, database, run_count):
    report.forget_rows()
    runs = []
    for _ in range(run_count):
        print()
        runs.append(table.print_table(names, database))
    if run_count > 1:
        print(f"\nThe medians of {run_count} runs:")
        report.print_medians()
    return runs


def main():
    chosen, chart_path, run_count = parse_arguments()
    print_machine()
    with TemporaryDirectory(prefix="sluis-bench-") as folder:
        database = Path(folder, "bench.db")
        jobs.create_sales(database)
        for table, names in chosen.items():
            runs = measure(table, names, database, run_count) if names else []
            if table is contenders and chart_path and any(runs):
                chart_path.write_text(chart.draw(contenders.medians_of(runs)))
    if report.unmeasured:
        sys.exit(f"\nNot measured: {', '.join(report.unmeasured)}")


main()
