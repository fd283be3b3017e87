"""What only a state in PostgreSQL has: a URL, a role, and a server that can go away."""

import json
import os
import re
import signal
import subprocess

import pytest

from support import host
from support.gateway import ON_DOCKER, ROOT, SLUIS, Gateway, eventually, sluis
from support.plain import NAMED_SLEEPER, plain_policy
from support.postgres import PASSWORD, Database
from support.sessions import Session
from support.state import load_frozen_format, place_state, state_at

slow = pytest.mark.waits_for_postgres
OWN_BACKENDS = "FROM pg_stat_activity WHERE usename = 'ROLE_'"


@pytest.fixture(scope="module")
def served(cluster, tmp_path_factory):
    """Its role has only the documented grants, and its state folder can't be made unless a guard needs it."""
    folder = tmp_path_factory.mktemp("served")
    (folder / "file").touch()
    gateway = Gateway(folder, plain_policy())
    gateway.state = folder / ("state" if ON_DOCKER else "file/state")
    database = place_state(gateway.state, cluster).database
    (grants,) = re.findall(r"```sql\n(CREATE SCHEMA.*?)```", (ROOT / "docs/state.md").read_text(), re.S)
    database.admin("ALTER DATABASE ROLE_ OWNER TO postgres;" + grants.replace(" sluis;", " ROLE_;"))
    with gateway:
        yield gateway


@pytest.fixture
def database(served):
    return state_at(served.state).database


def is_ready(gateway):
    return gateway.call("GET", "/readyz").status == 200


@pytest.mark.parametrize("program", ["state_test_database", "core_test_file_store"])
def test_the_unit_tests_pass_there(cluster, program):
    # Where the server can, with an order of texts that isn't that of their bytes.
    has_icu = int(cluster.programs.parent.name) >= 15
    options = "OWNER ROLE_" + (" TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'" if has_icu else "")
    database = Database(cluster, "ALTER ROLE ROLE_ SET synchronous_commit = off", options)
    env = os.environ | {"SLUIS_TEST_STATE_URL": database.url}
    done = subprocess.run([SLUIS.parent / "tests/unit" / program], env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "SKIPPED" not in done.stdout, done.stdout + done.stderr


def test_it_fails_closed_while_the_server_is_away_and_then_recovers(served, cluster):
    session = Session(served)
    run = session.run("kept = open('f', 'w').write('x')")
    assert is_ready(served)
    cluster.stop()
    try:
        eventually(lambda: not is_ready(served))
        for reply in (served.post_run("1"), served.call("GET", run["files"][0]["url"]), session.close()):
            assert (reply.status, reply.json["code"]) == (503, "audit_unavailable")
            assert str(cluster.port) not in reply.json["detail"] + reply.json["hint"]
    finally:
        cluster.start()
    assert session.result("kept") == 1 and served.call("GET", run["files"][0]["url"]).body == b"x"
    eventually(lambda: is_ready(served))
    assert sluis("audit", "verify", "--state", served.state).returncode == 0
    assert "in PostgreSQL" in served.log.read_text() and PASSWORD not in served.log.read_text()


@pytest.mark.parametrize(
    ("elsewhere", "status", "names"),
    [
        ("SELECT 1", 200, ["f"]),
        ("UPDATE sessions SET runs = runs + 1", 503, []),
        ("INSERT INTO files SELECT id, 'f/g', 0, 0, '', '' FROM sessions", 503, ["f/g"]),
    ],
)
def test_a_run_that_lost_its_lock_saves_only_if_nothing_came_between(
    served, database, elsewhere, status, names
):
    code = (
        "import signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\nopen('f', 'w').close()\n"
    )
    code += NAMED_SLEEPER.replace("time.sleep(60)", "signal.sigwait([signal.SIGUSR1]).name")
    with Session(served, "files") as session:
        connection = served.send("POST", "/v1/runs", {"code": code, "session_id": session.id})
        (sleeper,) = eventually(lambda: host.named(served, "sleeper"))
        holder = "FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1"
        holder += f" AND pid IN (SELECT pid {OWN_BACKENDS})"
        assert database.admin(f"SELECT pg_terminate_backend(pid, 10000) {holder}") == "t"
        assert session.file("PUT", "g", b"").status == 409
        state_at(served.state).change("sessions", elsewhere)
        os.kill(sleeper, signal.SIGUSR1)
        assert (connection.getresponse().status, session.names()) == (status, names)
    eventually(lambda: not host.named(served, "sleeper"))


def test_it_is_not_ready_without_the_store_of_returned_files(served):
    state = state_at(served.state)
    eventually(lambda: is_ready(served))
    version = state.version("files")
    state.set_version("files", version + 1)
    eventually(lambda: not is_ready(served))
    state.set_version("files", version)
    eventually(lambda: is_ready(served))


def test_an_upgrade_names_each_schema_that_the_role_may_not_make(cluster, tmp_path):
    state = load_frozen_format(tmp_path / "state", cluster)
    state.database.admin("ALTER DATABASE ROLE_ OWNER TO postgres")
    (tmp_path / "code.py").write_text("print(6 * 7)")
    run = ["run", "--state", state.folder, "--output", tmp_path / "output", tmp_path / "code.py"]
    for schema in ("sluis_receipts", "sluis_kept"):
        statement = f"CREATE SCHEMA {schema} AUTHORIZATION {state.database.name}"
        refused = sluis(*run)
        assert refused.returncode != 0 and f"`{statement}`" in refused.stderr
        state.database.admin(statement)
    done = sluis(*run)
    assert done.returncode == 0 and "42" in done.stdout
    assert sluis("audit", "verify", "--state", state.folder).returncode == 0


def test_a_standby_is_refused(served, cluster):
    listing = ["audit", "list", "--state", served.state]
    signal_file = cluster.folder / "data/standby.signal"
    cluster.stop()
    signal_file.touch()
    cluster.start()
    try:
        refused = sluis(*listing)
        assert refused.returncode == 2 and "read-only" in refused.stderr
        assert served.post_run("1").json["code"] == "audit_unavailable"
    finally:
        assert cluster.psql("SELECT pg_promote()").stdout == "t\n"
    assert sluis(*listing).returncode == 0 and served.result("1") == 1


def test_no_output_and_no_child_has_the_url(served, database, tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps({"version": 1} | plain_policy()))
    place = ["--policy", tmp_path / "policy.json", "--state", tmp_path / "absent"]
    done = sluis("doctor", *place, env={"SLUIS_STATE_URL": database.url})
    assert done.returncode == 0 and "in PostgreSQL" in done.stdout, done.stdout
    assert (tmp_path / "absent").exists() == ON_DOCKER and not list(tmp_path.glob("absent/*.db"))
    said = done.stdout + done.stderr + served.call("GET", "/v1/info").body.decode()
    for url, words in [
        (database.url.replace("@", "-wrong@"), "password authentication failed"),
        (database.url.replace("@", "@x@"), "URL isn't like"),
        (database.url.replace("@", "/x@"), "URL isn't like"),
        (database.url.replace("@", "%zz@"), "URL isn't like"),
        (f"host=127.0.0.1 password={PASSWORD}", "URL isn't like"),
    ]:
        done = sluis("doctor", *place, "--state-url", url)
        assert done.returncode == 1 and words in " ".join(done.stdout.split()), done.stdout
        said += done.stdout + done.stderr
    for pid in host.descendants(served.process.pid):
        said += host.start_of(pid)
    assert ("sluis-guard" if ON_DOCKER else "sluis-evaluator") in said and PASSWORD not in said


def test_a_url_may_have_options_and_the_environment_adds_none(served, database):
    def lists(url, **env):
        return sluis("audit", "list", "--state", served.state, "--state-url", url, env=env).returncode == 0

    verified = f"{database.url}?sslmode=verify-full"
    assert lists(f"{verified}&sslrootcert={database.cluster.certificate}") and not lists(verified)
    assert not lists(database.url.replace(f":{PASSWORD}", ""), PGPASSWORD=PASSWORD)


def test_a_database_that_would_not_do_is_refused(cluster, tmp_path):
    for options, command, words in [
        ("", ["run", "-"], "the role may not make its schema"),
        ("OWNER ROLE_", ["audit", "list"], "no gateway has made it"),
        ("OWNER ROLE_ TEMPLATE template0 ENCODING LATIN1", ["run", "-"], "isn't UTF8"),
    ]:
        database = Database(cluster, options=options)
        done = sluis(*command, "--state-url", database.url, stdin="1", env={"HOME": str(tmp_path)})
        assert done.returncode == 2 and words in done.stderr, done.stderr
        assert database.admin("SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'sluis%'") == "0"


@slow
def test_a_server_that_stops_answering_fails_the_request(served, database):
    served.run("1")
    stopped = [database.cluster.process.pid, *map(int, database.admin(f"SELECT pid {OWN_BACKENDS}").split())]
    for pid in stopped:
        os.kill(pid, signal.SIGSTOP)
    try:
        assert served.post_run("1").json["code"] == "audit_unavailable" and not is_ready(served)
    finally:
        for pid in stopped:
            os.kill(pid, signal.SIGCONT)
    eventually(lambda: served.post_run("1").status == 200 and is_ready(served))


@slow
def test_a_writer_that_the_servers_timeout_misses_is_ended(served, database):
    key = 0
    for letter in b"sluis_audit":
        key = (key * 31 + letter) % 2**31
    command = [database.cluster.programs / "psql", "-XAtq", database.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        print(f"BEGIN; SELECT pg_advisory_xact_lock(1936487785, {key});", file=writer.stdin, flush=True)
        writer.stdout.readline()
        assert served.post_run("1").json["code"] == "audit_unavailable"
        eventually(lambda: served.post_run("1").status == 200, 90)
