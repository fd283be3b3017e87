"""Uses E2B's SDK as its users do, and prints what each scene saw as JSON. test_e2b.py runs it."""

import asyncio
import base64
import io
import json
import os

from e2b import PtySize
from e2b_code_interpreter import AsyncSandbox, Sandbox

# Without both, the SDK would turn to E2B's own hosts.
assert all(os.environ[name].startswith("http://127.0.0.1:") for name in ["E2B_API_URL", "E2B_SANDBOX_URL"])


def failure(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "no failure"


def code(sandbox):
    heard = []
    first = sandbox.run_code(
        "import os, sys\nx = 20\nprint('out')\nprint('err', file=sys.stderr)",
        on_stdout=lambda message: heard.append(message.line),
    )
    second = sandbox.run_code("x + int(os.environ['N'])", envs={"N": "22"})
    error = sandbox.run_code("open('/home/user/a')").error
    rich = sandbox.run_code("class A:\n    def _repr_html_(self): return '<b>'\nA()")
    return {
        "logs": ["".join(texts) for texts in (heard, first.logs.stdout, first.logs.stderr)],
        "texts": [first.text, second.text, sandbox.run_code("os.environ.get('N', 'gone')").text],
        "count": second.execution_count,
        "error": [error.name, error.value, error.traceback],
        "html": rich.results[0].html,
        "bash": "".join(sandbox.run_code("echo $A", language="bash", envs={"A": "b"}).logs.stdout),
    }


def chart(sandbox):
    shown = sandbox.run_code("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()")
    images = [base64.b64decode(result.png, validate=True) for result in shown.results]
    return [[image[1:4].decode(), image[-8:-4].decode()] for image in images]


def files(sandbox):
    files = sandbox.files
    written = [
        files.write("/home/user/a b+.txt", "é"),
        files.write("d/bytes", b"\0\xff", gzip=True),
        *files.write_files(
            [{"path": 'd/"q"', "data": io.BytesIO(b"q" * 200000)}, {"path": "t", "data": io.StringIO("t")}]
        ),
    ]
    sandbox.run_code(f"open('made', 'w').write(open({written[0].path!r}).read() * 2)")
    files.rename("t", "d/t")
    files.remove("a b+.txt")
    return {
        "written": [info.path for info in written],
        "read": [files.read("made"), files.read("d/bytes", format="bytes").hex(), files.read("d/t")],
        "listed": {entry.name: entry.type.value for entry in files.list("/workspace")},
        "size": files.get_info('d/"q"').size,
        "exists": [files.exists(path) for path in ("d", "made", "t")],
        "missing": failure(files.read, "t"),
        "outside": failure(files.write, "/etc/a", ""),
    }


def life(sandbox):
    sandbox.set_timeout(600)
    info = sandbox.get_info()
    timeout = failure(sandbox.run_code, "while True: pass", timeout=0.3)
    again = Sandbox.connect(sandbox.sandbox_id)
    return {
        "minutes": round((info.end_at - info.started_at).total_seconds() / 60),
        "timeout": timeout,
        "connected": again.run_code("6 + 1").text,
        "ending": [sandbox.is_running(), again.kill(), sandbox.is_running(), sandbox.kill()],
        "gone": [failure(sandbox.run_code, "1"), failure(sandbox.files.exists, "a"), failure(again.connect)],
        "wrong key": failure(Sandbox.create, api_key="e2b_" + "0" * 40),
    }


def unserved(sandbox):
    return {
        "commands": failure(sandbox.commands.run, "ls"),
        "pty": failure(sandbox.pty.create, PtySize(24, 80)),
        "pause": failure(sandbox.pause),
        "metrics": failure(sandbox.get_metrics),
        "contexts": failure(sandbox.create_code_context),
        "languages": failure(sandbox.run_code, "1", language="r"),
        "make_dir": failure(sandbox.files.make_dir, "d"),
        "watching": failure(sandbox.files.watch_dir, "."),
        "list of sandboxes": failure(Sandbox.list().next_items),
        "templates": failure(Sandbox.create, "mine"),
        "envs": failure(Sandbox.create, envs={"A": "b"}),
        "network": failure(Sandbox.create, network={"allow_out": ["127.0.0.1"]}),
    }


async def asynchronously():
    heard = []
    async with await AsyncSandbox.create() as sandbox:
        await asyncio.gather(*(sandbox.files.write(name, io.BytesIO(name.encode())) for name in "abc"))
        run = await sandbox.run_code("print(1)\nopen('b').read()", on_stdout=heard.append)
        names = [entry.name for entry in await sandbox.files.list(".")]
        seen = ["".join(map(str, heard)), run.text, names, await sandbox.files.read("c")]
    return [*seen, await sandbox.is_running()]


if __name__ == "__main__":
    seen = {"async": asyncio.run(asynchronously())}
    for scene in (code, chart, files, life, unserved):
        with Sandbox.create() as made:
            seen[scene.__name__] = scene(made)
    print(json.dumps(seen))
