"""Types of options that several commands have."""

import argparse


def switch(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("it should be NAME=VALUE")
    return name, value
