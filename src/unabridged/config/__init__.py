"""Where settings come from, and where the data lives."""

from unabridged.config.layers import PROJECT_FILE, Config, Layer, load_config
from unabridged.config.places import (
    data_folder,
    dumps_folder,
    folder_name,
    launches_folder,
    mirror_file,
    mirrors_folder,
    store_place,
    user_file,
)
from unabridged.config.prompts import read_prompt

__all__ = [
    "PROJECT_FILE",
    "Config",
    "Layer",
    "data_folder",
    "dumps_folder",
    "folder_name",
    "launches_folder",
    "load_config",
    "mirror_file",
    "mirrors_folder",
    "read_prompt",
    "store_place",
    "user_file",
]
