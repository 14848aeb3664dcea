import os
import subprocess
import sys


def environment(changes=None):
    return os.environ | {name: str(value) for name, value in (changes or {}).items()}


def python(*arguments, stdin="", env=None):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=environment(env),
        timeout=900,
        check=False,
    )


def safechat(*arguments, **options):
    return python("-m", "safechat", *arguments, **options)
