"""Drives an example with a stand-in for the model, and prints what the tools told it.

Usage: scripted_models.py EXAMPLE URL KEY CALLS, where CALLS is JSON: a list of [tool, arguments].
"""

import json
import sys


def tool_calling(url, key, calls):
    from sluis_client import Client
    from tool_calling import answer

    def model(messages, tools):
        if not calls:
            return {"content": json.dumps([each["content"] for each in messages if each["role"] == "tool"])}
        name, arguments = calls.pop(0)
        assert name == tools[0]["function"]["name"] and "orders" in messages[0]["content"]
        call = {"id": str(len(calls)), "function": {"name": name, "arguments": json.dumps(arguments)}}
        return {"role": "assistant", "tool_calls": [call]}

    with Client(url, key) as client:
        return answer(client, model, "What did we sell?")


def pydantic_ai_mcp(url, key, calls):
    from pydantic_ai import Agent, models
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai_mcp import analyst

    def model(messages, info):
        if calls:
            return ModelResponse([ToolCallPart(*calls.pop(0))])
        told = [part.content for request in messages[2::2] for part in request.parts]
        return ModelResponse([TextPart(json.dumps(told))])

    models.ALLOW_MODEL_REQUESTS = False
    Agent.instrument_all(False)
    return analyst(url, key, FunctionModel(model)).run_sync("What did we sell?").output


if __name__ == "__main__":
    example, url, key, calls = sys.argv[1:]
    drive = {"tool_calling": tool_calling, "pydantic_ai_mcp": pydantic_ai_mcp}[example]
    print(drive(url, key, json.loads(calls)))
