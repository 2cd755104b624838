"""The command-line arguments of a bundled server."""

import argparse
from functools import partial
from typing import NoReturn

from ferrule import DefinitionError, ToolError
lazy from ferrule.servers.editing import check_encoding


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise DefinitionError(f"{message}\n{self.format_usage().strip()}")


def parser(name: str, description: str) -> argparse.ArgumentParser:
    """A parser whose errors, and calls of `error`, raise DefinitionError with the usage line."""
    formatter = partial(argparse.HelpFormatter, width=100)  # asking for the terminal's would slow every launch
    return _Parser(f"ferrule run {name}", description=description, formatter_class=formatter, allow_abbrev=False)


def positive(text: str) -> int:
    """An argparse type for counts, sizes and seconds."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} isn't a whole number above 0")
    return int(text)


def encoding(name: str) -> str:
    """An argparse type."""
    try:
        check_encoding(name)
    except ToolError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return name
