"""A program that loops. It prints `looping` just before. Its source marks the right lines with HERE."""

from dataclasses import dataclass


@dataclass
class Case:
    files: dict
    run: str
    function: str
    build: str = ""
    then: str = ""  # runs once the program loops
    cause: str = ""  # if given, there must be no location, and a message that matches this
    settle: float = 1
    may_lack_line: bool = False
