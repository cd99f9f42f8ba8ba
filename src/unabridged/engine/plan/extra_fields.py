"""The fields that settings add to a request."""

from unabridged.core.model.messages import Json
from unabridged.core.settings.table import Settings
from unabridged.engine.arrival import Arrival

# llama.cpp moves a cached span only if it has this many tokens; a label and a call have more.
_REUSED_SPAN = 16


def extra_fields(arrival: Arrival, settings: Settings) -> Json:
    request = arrival.request
    fields: Json = {}
    if settings.revises and arrival.route.kind == "turn":
        if settings.one_tool and request.tools:
            fields |= request.format.one_call_a_reply(request.fields)
        # llama.cpp has no route with the model in its path.
        if (
            settings.layout == "suffix"
            and arrival.habits.is_self_hosted
            and not arrival.route.model
        ):
            fields["n_cache_reuse"] = request.fields.get("n_cache_reuse") or _REUSED_SPAN
    return fields
