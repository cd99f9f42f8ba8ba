"""How calls read in OpenAI Responses, on the wire and in saved sessions alike."""


def qualified_name(namespace: str, name: str) -> str:
    """It gives an MCP tool's server apart, where the other protocols put it in the name."""
    return f"{namespace.rstrip('_')}__{name}" if namespace.startswith("mcp__") else name
