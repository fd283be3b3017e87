"""Notebook habits in sessions and at the deadline."""

from support.sessions import Session


def test_the_loop_lasts_for_the_session(gateway):
    start = """
        import asyncio
        queue = asyncio.Queue()
        task = asyncio.create_task(queue.get())
        await asyncio.sleep(0)
        """
    with Session(gateway) as session:
        session.run(start)
        assert session.result("asyncio.run(asyncio.sleep(0, 1))") == 1
        assert session.result("queue.put_nowait(7)\nawait task") == 7


def test_the_deadline_ends_a_script_that_awaits(gateway):
    code = "await go.wait()\nlate = True"
    with Session(gateway) as session:
        session.run("import asyncio\ngo, late = asyncio.Event(), False")
        assert session.run(code, "timeout", limits={"timeout_ms": 2000})["error"]["line"] == 1
        assert session.result("go.set()\nawait asyncio.sleep(0.1)\nlate") is False


def test_a_later_run_shows_the_same_figure_again(gateway):
    with Session(gateway) as session:
        first = session.run("import matplotlib.pyplot as plt\nfigure, _ = plt.subplots()")
        assert [len(run["files"]) for run in (first, session.run("figure"))] == [1, 1]
