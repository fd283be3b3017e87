"""A million rows through Sluis, beside the fastest loaders in a warm process with no sandbox."""

import csv
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from bench import jobs, runners, timing
from bench.jobs import Job
from bench.report import as_latency, attempt, print_ratio, print_row
from support import postgres
from support.gateway import Gateway

SAMPLES, PAUSE_SECONDS = 5, 0.2
COLUMNS = ("id", "shop", "price", "units", "reference")
ALL = f"SELECT * FROM sales WHERE id < {jobs.ROW_COUNT}"
REPORT = "print(sales.shape, sales.id.sum(), sales.reference.iloc[-1])"
REPORTED = f"({jobs.ROW_COUNT}, 5) {sum(range(jobs.ROW_COUNT))} sale-{jobs.ROW_COUNT - 1}\n"
GROUPED = "SELECT max(total) AS most FROM (SELECT sum(id) AS total FROM sales GROUP BY units)"
MOST = max(sum(range(units, jobs.ROW_COUNT, 12)) for units in range(12))
FILE = {"source": "files", "path": "sales.csv"}
FILL_POSTGRES = f"""
    CREATE TABLE sales AS SELECT n::bigint AS id, 's' || n % 40 AS shop, n % 9973 / 100.0::float8 AS price,
        n::bigint % 12 AS units, 'sale-' || n AS reference FROM generate_series(0, {jobs.ROW_COUNT - 1}) n;
    GRANT SELECT ON sales TO ROLE_; VACUUM sales; ALTER ROLE ROLE_ SET synchronize_seqscans = off"""

BY_ADBC = """\
from adbc_driver_{driver} import dbapi
with dbapi.connect({address!r}) as link, link.cursor() as cursor:
    cursor.execute({sql!r})
    sales = cursor.fetch_arrow_table().to_pandas()
"""
BY_CONNECTORX = (
    "import connectorx\nsales = connectorx.read_sql({url!r}, {sql!r}, return_type='arrow').to_pandas()\n"
)
BY_PYARROW = "import pandas\nsales = pandas.read_csv({path!r}, engine='pyarrow')\n"
BY_DUCKDB = """\
import duckdb
with duckdb.connect(config={{'threads': 1}}) as database:
    print(database.execute('WITH sales AS (FROM read_csv(?)) ' + {sql!r}, [{path!r}]).fetchone()[0])
"""
# As in a run.
ONE_THREAD = Job("import pyarrow\npyarrow.set_cpu_count(1)", "")


def loading(spec):
    return Job(f"sales = inputs['sales'].df()\n{REPORT}", REPORTED, {"sales": spec})


def by_loaders(driver, address, url):
    codes = {
        "ADBC": BY_ADBC.format(driver=driver, address=address, sql=ALL),
        "ConnectorX": BY_CONNECTORX.format(url=url, sql=ALL),
    }
    return {name: Job(code + REPORT, REPORTED) for name, code in codes.items()}


def from_sqlite(database, url, path):
    return loading({"source": "sqlite", "sql": ALL}), by_loaders(
        "sqlite", str(database), f"sqlite://{database}"
    )


def from_postgres(database, url, path):
    return loading({"source": "postgres", "sql": ALL}), by_loaders("postgresql", url, url)


def from_csv(database, url, path):
    return loading(FILE), {"pyarrow": Job(BY_PYARROW.format(path=path) + REPORT, REPORTED)}


def summed(database, url, path):
    ours = Job(GROUPED, [{"most": MOST}], {"sales": FILE}, "duckdb")
    return ours, {"DuckDB": Job(BY_DUCKDB.format(sql=GROUPED, path=path), f"{MOST}\n")}


# What gives Sluis's job and each peer's, and the least ratio.
FIGURES = {
    "sqlite": (from_sqlite, 1.3),
    "postgres": (from_postgres, 1.0),
    "csv": (from_csv, 0.6),
    "sum": (summed, 0.7),
}


def write_csv(path):
    path.parent.mkdir()
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        writer.writerows(jobs.sales(0, jobs.ROW_COUNT))


@contextmanager
def scene(database, needs_postgres):
    """Gives a run for Sluis and one for its peers, and where the three copies of the table are."""
    with ExitStack() as stack:
        folder, url = Path(stack.enter_context(TemporaryDirectory(prefix="sluis-bench-"))), ""
        write_csv(path := folder / "files/sales.csv")
        sources = {
            "sqlite": {"type": "sqlite", "path": str(database), "tables": "*"},
            "files": {"type": "folder", "path": "files"},
        }
        if needs_postgres:
            cluster = postgres.Cluster(postgres.find_programs(), shared_buffers="128MB", DateStyle="ISO")
            url = postgres.Database(stack.enter_context(cluster), FILL_POSTGRES).url + "?sslmode=disable"
            sources["postgres"] = postgres.source(tables="*")
        gateway = stack.enter_context(Gateway(folder, {"sources": sources}, {"DB_URL": url}))
        peers = stack.enter_context(runners.no_sandbox(database, 1, runners.peers_python()))
        ours, theirs = (
            stack.enter_context(each.connect()) for each in (runners.through_http(gateway), peers)
        )
        timing.time_job(theirs, ONE_THREAD)
        yield ours, theirs, (database, url, str(path))


def medians_in_turns(calls):
    """The first round isn't counted. It has the imports, and starts what Sluis keeps ready."""
    rounds = []
    for number in range(SAMPLES + 1):
        rounds.append([])
        for run, job in calls:
            time.sleep(timing.SETTLE_SECONDS if number == 1 and not rounds[-1] else PAUSE_SECONDS)
            rounds[-1].append(timing.time_job(run, job))
    return [median(samples) for samples in zip(*rounds[1:], strict=True)]


def print_table(names, database):
    print_row("Figure", "Sluis", "Fastest peer", "Ratio", "Target")
    with attempt(", ".join(names)), scene(database, "postgres" in names) as (ours, theirs, places):
        for name in names:
            make_jobs, target = FIGURES[name]
            job, peers = make_jobs(*places)
            own, *others = medians_in_turns([(ours, job), *((theirs, each) for each in peers.values())])
            note = ", ".join(
                f"{peer} {as_latency(seconds)}" for peer, seconds in zip(peers, others, strict=True)
            )
            print_ratio(name, as_latency(own), as_latency(min(others)), min(others) / own, target, note)
