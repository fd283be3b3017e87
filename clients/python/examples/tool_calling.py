"""Sluis as one tool in a plain tool-calling loop, with messages in the Chat Completions form."""

import json
from collections.abc import Callable
from typing import Any

from sluis_client import Client, Refusal, Session

Json = dict[str, Any]
# Takes the messages and the tools to your provider, and gives the assistant's message.
Model = Callable[[list[Json], list[Json]], Json]

TOOL = {
    "type": "function",
    "function": {
        "name": "execute_python",
        "description": "Runs Python with no network. The last expression is the result, and variables last "
        "between calls. Read each input with inputs[name].df(), .rows(), .json() or .text().",
        "parameters": {
            "type": "object",
            "required": ["code"],
            "properties": {
                "code": {"type": "string"},
                "inputs": {
                    "type": "object",
                    "description": 'Data to fetch first, by name. Each is {"source", "sql"}, '
                    '{"source", "query", "params"} or {"source", "endpoint", "params"}.',
                },
            },
        },
    },
}


def dispatch(session: Session, arguments: str) -> str:
    """Every mistake goes back to the model as text, so that it can try again."""
    try:
        asked = json.loads(arguments)
        run = session.run(asked["code"], asked.get("inputs"), limits={"result_bytes": 16000})
    except Refusal as refusal:
        return str(refusal)
    except (ValueError, TypeError, KeyError):
        return 'The arguments must be a JSON object with "code".'
    shown = ("status", "result", "result_preview", "stdout", "stderr", "error")
    return json.dumps({name: run.raw[name] for name in shown if name in run.raw}, default=str)


def answer(client: Client, model: Model, question: str, most_turns: int = 10) -> str:
    sources = json.dumps([source.raw for source in client.sources()])
    messages: list[Json] = [
        {"role": "system", "content": f"You can fetch from these sources: {sources}"},
        {"role": "user", "content": question},
    ]
    with client.open_session() as session:
        for _ in range(most_turns):
            message = model(messages, [TOOL])
            if not message.get("tool_calls"):
                return str(message["content"])
            messages.append(message)
            for call in message["tool_calls"]:
                content = dispatch(session, call["function"]["arguments"])
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
    raise RuntimeError(f"The model gave no answer in {most_turns} turns.")
