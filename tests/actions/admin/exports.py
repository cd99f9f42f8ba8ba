"""Exports that someone has edited, with the checks made right as the docs define them."""

import json
import zlib


def signed(header, rows):
    lines, check = [header], ""
    for row in rows:
        row = {name: value for name, value in row.items() if name != "check"}
        text = check + json.dumps(row, sort_keys=True, separators=(",", ":"))
        check = f"{zlib.crc32(text.encode()):08x}"
        lines.append(json.dumps(row | {"check": check}))
    return lines


def edit(kind, /, *keys, **values):
    """Changes the first row of a kind, or the object under `keys` in it."""

    def change(lines):
        rows = [json.loads(line) for line in lines[1:]]
        target = next(row for row in rows if row["row"] == kind)
        for key in keys:
            target = target[key]
        target.update(values)
        return signed(lines[0], rows)

    return change
