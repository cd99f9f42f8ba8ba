"""What config says."""

from unabridged.actions.settings import Configured
from unabridged.present import draws
from unabridged.present.document import Block, Document, Table


@draws
def _configured(result: Configured) -> Document:
    settings, saved_in = result.settings, result.saved_in
    blocks: list[Block] = [f"Saved in {saved_in}."] if saved_in else []
    if settings:
        blocks.append(Table([(each.name, each.source, each.value) for each in settings]))
    if len(settings) == 1 and not saved_in:
        blocks.append(f"{settings[0].meaning} It takes {settings[0].takes}.")
    places = dict.fromkeys((each.source, each.place) for each in settings if each.place)
    blocks += [f"({source}: {place})" for source, place in places if place != saved_in]
    blocks += [f'Wrote the table [models."{name}"].' for name in result.models]
    blocks += [f"Ignored {each.name}: {each.reason}." for each in result.ignored]
    return blocks or ["There was nothing to import."]
