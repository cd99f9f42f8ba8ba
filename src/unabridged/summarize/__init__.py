"""The only code that calls a model. Prompts are text files."""

from importlib.resources import files


def prompt(name: str) -> str:
    return files(__name__).joinpath("prompts", f"{name}.txt").read_text(encoding="utf-8").strip()
