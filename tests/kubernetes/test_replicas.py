"""What one replica learns holds on the other."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from kubernetes.installation import POLICY
from kubernetes.scene import RATES, READER_KEY, RUNS_IN_BUDGET
from support.flow import MINT_KEY, PEOPLE, mint
from support.sessions import Session

STAFF = {"source": "staff", "sql": PEOPLE}


def test_a_key_that_is_marked_on_one_is_refused_on_the_other(replicas, rates):
    one, other = replicas
    assert other.rows(RATES, key=READER_KEY)
    assert one.rows(STAFF, key=READER_KEY)
    before = rates.connection_count
    other.refusal(RATES, "flow_denied", key=READER_KEY)
    assert rates.connection_count == before

    other.execute("sluis", "unmark", "--policy", POLICY, "reader")
    assert one.rows(RATES, key=READER_KEY)


def test_a_token_is_minted_marked_and_revoked_on_both(replicas):
    one, other = replicas
    minted = mint(one)
    token = minted["token"]
    assert other.rows(RATES, key=token)
    assert other.rows(STAFF, key=token)
    one.refusal(RATES, "flow_denied", key=token)

    assert one.result("1", key=token) == 1
    assert other.call("DELETE", f"/v1/tokens/{minted['id']}", key=MINT_KEY).status == 204
    assert one.post_run("1", key=token).status == 401


def test_a_budget_is_not_overspent_by_using_both_at_once(replicas):
    def spend(replica, token):
        reply = replica.post_run("12345678", token, inputs={"x": {"source": "payroll", "sql": PEOPLE}}).json
        return reply.get("code") or reply["result"]

    # Tokens share their key's budget, and the runs of different tokens don't wait for each other.
    tokens = [mint(replicas[0])["token"] for _ in range(3 * RUNS_IN_BUDGET)]
    assert [spend(replica, tokens[0]) for replica in replicas] == [12345678] * 2
    with ThreadPoolExecutor(len(tokens)) as pool:
        outcomes = Counter(pool.map(spend, replicas * len(tokens), tokens))
    left = RUNS_IN_BUDGET - 2
    assert outcomes == {12345678: left, "budget_spent": len(tokens) - left}


def test_a_sessions_variables_and_inputs_are_there_on_either(replicas, service):
    one, other = replicas
    with Session(one) as session:
        session.run("count = 0", inputs={"step": {"json": 2}})
        for turn, session.gateway in enumerate([other, one, other, *[service] * 10], 1):
            run = session.run("count += inputs['step'].json(); count")
            assert (run["result"], run["variables_lost"], run["inputs_lost"]) == (2 * turn, False, False)


def test_a_sessions_files_are_there_on_either(replicas):
    one, other = replicas
    for keep in ("variables", "files"):
        session = Session(one, keep)
        session.run("open('made.txt', 'w').write('made')")
        session.gateway = other
        assert session.file("GET", "made.txt").body == b"made"
        assert session.file("PUT", "sent.txt", b"sent").status == 204
        for session.gateway in (one, other):
            assert session.result("open('made.txt').read() + open('sent.txt').read()") == "madesent"
        assert other.call("GET", session.path, key=READER_KEY).status == 404

        assert session.close().status == 204
        assert one.call("GET", session.path).status == 404


def test_a_returned_file_is_there_on_either_and_for_its_owner_alone(replicas):
    for one, other in (replicas, replicas[::-1]):
        (file,) = one.run(f"open('out.txt', 'w').write({one.name!r})")["files"]
        assert other.call("GET", file["url"]).body == one.name.encode()
        assert other.call("GET", file["url"], key=READER_KEY).status == 404
