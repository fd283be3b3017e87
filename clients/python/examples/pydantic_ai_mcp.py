"""A Pydantic AI agent that gets its tools from the gateway over MCP. It doesn't need sluis-client.

pip install 'pydantic-ai-slim[mcp]'    # and the extra for your model's provider
SLUIS_KEY=... python pydantic_ai_mcp.py http://127.0.0.1:8750 PROVIDER:MODEL 'What did we sell?'
"""

import os
import sys

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models import Model


def analyst(url: str, key: str, model: Model | str) -> Agent[None, str]:
    sluis = MCPToolset[None](f"{url}/mcp", headers={"Authorization": f"Bearer {key}"})
    return Agent(model, toolsets=[sluis], retries=3, instructions="Call list_sources before you write code.")


if __name__ == "__main__":
    url, model, question = sys.argv[1:]
    print(analyst(url, os.environ["SLUIS_KEY"], model).run_sync(question).output)
