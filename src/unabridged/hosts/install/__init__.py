"""`unabridged install` and `uninstall`.

- `installer.py`: plans what changes for each host, and carries it out.
- `entries.py`: puts a value into a host's settings file, or takes it out.
- `formats.py`: makes one edit in such a file's text, and keeps the rest.
- `changes.py`: shows changes to files, and makes all of them or none.
"""
