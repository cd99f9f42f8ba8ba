"""A real repository in the working folder."""

import subprocess


def git(*arguments):
    author = "-c", "user.name=Gardener", "-c", "user.email=gardener@example.invalid"
    subprocess.run(["git", *author, *arguments], check=True, capture_output=True)


def commit(*paths):
    git("init")
    git("add", *paths)
    git("commit", "--no-gpg-sign", "--message", "Add files")
