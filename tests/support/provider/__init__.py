"""A scripted model provider that refuses what the real ones are documented to refuse.

It speaks Anthropic Messages, Chat Completions, Responses and Gemini. It imports nothing from the
product, so a mistake there cannot hide behind the same mistake here. Its rules come from vendors'
pages, SDKs and reported errors; none has been confirmed against a live provider.
"""

from .model import Exchange, Raw, Reply, ToolCall
from .provider import Provider
from .server import serving

__all__ = ["Exchange", "Provider", "Raw", "Reply", "ToolCall", "serving"]
