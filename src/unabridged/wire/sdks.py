"""The arguments and objects of the providers' Python SDKs, to and from what goes on the wire."""

import base64
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from unabridged.core.model.messages import Json
from unabridged.wire.format import Format, encode
from unabridged.wire.framing import JsonArray
from unabridged.wire.gemini import field, key_of
from unabridged.wire.reply import ReplyReader

# Arguments of the SDKs' methods that are no part of the body.
_OPTIONS = ("extra_body", "extra_headers", "extra_query", "timeout")
# What the engine may add that the SDKs have an argument for. The rest needs `extra_body`.
_FIELDS = ("system", "instructions", "tool_choice", "parallel_tool_calls")
_ABSENT = ("NotGiven", "Omit")


class Sdk:
    """Anthropic's and OpenAI's, whose arguments are the body's fields."""

    def __init__(self, format: Format) -> None:
        self.format = format

    def body(self, arguments: Json) -> Json:
        """What the SDK would send, less the classes that it turns into schemas."""
        fields = {name: value for name, value in arguments.items() if name not in _OPTIONS}
        body: Json = self._plain(fields | (arguments.get("extra_body") or {}))
        return body

    def with_changes(self, arguments: Json, changes: Json) -> Json:
        """The arguments that send a body with these fields changed."""
        changed = dict(arguments)
        for name, value in changes.items():
            extra = changed.get("extra_body") or {}
            if name not in extra and (name in arguments or name in _FIELDS):
                changed[name] = value
            else:
                changed["extra_body"] = {**extra, name: value}
        return changed

    def read(self, response: object) -> ReplyReader:
        if not isinstance(response, Mapping) and not _is_model(response):
            raise TypeError(f"observe takes a whole response, not a {type(response).__name__}")
        reader = ReplyReader(self.format)
        reader.read(encode(self._plain(response)))
        return reader

    def status_and_body(self, error: object) -> tuple[Any, object]:
        return getattr(error, "status_code", None), getattr(error, "body", None)

    def _plain(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Mapping):
            return {name: self._plain(each) for name, each in value.items() if _is_sent(each)}
        if _is_model(value):
            return self._dump(value)
        is_file = isinstance(value, bytes) or hasattr(value, "read")
        if isinstance(value, Iterable) and not is_file:
            return [self._plain(each) for each in value]
        raise TypeError(f"a request cannot hold a {type(value).__name__}; give it as JSON data")

    def _dump(self, model: Any) -> Any:
        # As the SDKs do it: they add fields of their own, which providers refuse.
        own = getattr(model, "__api_exclude__", None)
        return model.model_dump(
            mode="json", by_alias=True, exclude_unset=True, exclude=own, warnings=False
        )


class GoogleSdk(Sdk):
    """`google-genai`, whose arguments are `model`, `contents` and `config`."""

    def body(self, arguments: Json) -> Json:
        config = dict(arguments.get("config") or ())
        body = {name: value for name, value in arguments.items() if name != "config"}
        body["contents"] = self._contents(body.get("contents") or [])
        if system := field(config, "systemInstruction"):
            parts = [part for each in self._contents(system) for part in each.get("parts") or ()]
            body["systemInstruction"] = {"parts": parts}
        # The SDK itself declares and runs those that are functions or MCP sessions.
        tools = field(config, "tools") or ()
        declared = [each for each in tools if isinstance(each, Mapping) or _is_model(each)]
        limits = ("maxOutputTokens", "responseMimeType", "responseJsonSchema")
        given = {
            "tools": declared,
            "toolConfig": field(config, "toolConfig"),
            "cachedContent": field(config, "cachedContent"),
            "generationConfig": {name: field(config, name) for name in limits} if config else None,
        }
        return super().body(body | {name: value for name, value in given.items() if value})

    def with_changes(self, arguments: Json, changes: Json) -> Json:
        config = arguments.get("config") or {}
        if "systemInstruction" not in changes or "systemInstruction" in arguments:
            return arguments | changes
        system = changes["systemInstruction"]
        if _is_model(config):
            config = type(config)(**dict(config) | {"system_instruction": system})
        else:
            config = {**config, key_of(config, "systemInstruction"): system}
        return arguments | {"contents": changes["contents"], "config": config}

    def read(self, response: object) -> ReplyReader:
        """Its streams have no final message, so the list of a stream's chunks will do."""
        if not isinstance(response, list):
            return super().read(response)
        reader = ReplyReader(self.format, JsonArray())
        reader.read(encode(self._plain(response)))
        return reader

    def status_and_body(self, error: object) -> tuple[Any, object]:
        if isinstance(status := getattr(error, "code", None), int):
            return status, getattr(error, "details", None)
        return super().status_and_body(error)

    def _contents(self, given: object) -> list[Json]:
        """The SDK also takes bare strings and parts, and makes one item of each run of them."""
        items: list[Json] = []
        plain = self._plain(given if isinstance(given, list | tuple) else [given])
        for role, run in groupby(plain, _role_of_part):
            if not role:
                items += run
                continue
            pieces = (p for each in run for p in (each if isinstance(each, list) else [each]))
            items.append({"role": role, "parts": list(map(_part, pieces))})
        return items

    def _plain(self, value: Any) -> Any:
        if isinstance(value, bytes):
            return base64.b64encode(value).decode()
        return super()._plain(value)

    def _dump(self, model: Any) -> Any:
        # These hold objects of the caller's, and no part of the reply.
        own = {"parsed", "sdk_http_response", "automatic_function_calling_history"}
        return model.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=own)


def sdk_for(format: Format) -> Sdk:
    return GoogleSdk(format) if format.name == "gemini" else Sdk(format)


def _role_of_part(value: object) -> str:
    """Empty for what is a whole item already."""
    # A reply that was cut off while the model thought has no parts.
    if field(value, "parts") is not None or field(value, "role"):
        return ""
    return "model" if field(value, "functionCall") else "user"


def _part(value: Any) -> Any:
    if uri := field(value, "uri"):
        return {"fileData": {"fileUri": uri, "mimeType": field(value, "mimeType")}}
    return {"text": value} if isinstance(value, str) else value


def _is_sent(value: object) -> bool:
    return not isinstance(value, type) and type(value).__name__ not in _ABSENT


def _is_model(value: object) -> bool:
    return hasattr(value, "model_dump")
