"""What a saved session shows of its repository, for when its folder is gone."""

from collections import Counter
from pathlib import PurePosixPath

from unabridged.transcripts.model import Transcript

_PATH_ARGUMENTS = ("file_path", "filePath", "path")
# Shorter paths, such as src/app/page.tsx, are the same in many repositories.
_LEAST_DEPTH = 4
_MOST_FILES = 20


def file_traces(transcript: Transcript) -> list[str]:
    """The files deep inside its folder that its calls named most often."""
    root = transcript.folder.replace("\\", "/").rstrip("/") + "/"
    calls = (call for record in transcript.records for call in record.message.calls)
    named = (call.fields.get(argument) for call in calls for argument in _PATH_ARGUMENTS)
    paths = Counter(
        each.replace("\\", "/").removeprefix(root) for each in named if isinstance(each, str)
    )
    return [f"file:{path}" for path, _ in paths.most_common() if _is_telling(path)][:_MOST_FILES]


def _is_telling(path: str) -> bool:
    file = PurePosixPath(path)
    is_inside = not path.startswith(("/", ".", "~")) and "node_modules" not in file.parts
    return is_inside and bool(file.suffix) and len(file.parts) >= _LEAST_DEPTH and len(path) < 200
