"""Print the command reference, from the parsers: make docs."""

import re
from argparse import Action
from collections.abc import Iterator
from importlib import import_module

COMMANDS = ("enhance", "call", "diff", "compare", "train", "evaluate", "simulate")


def lines() -> Iterator[str]:
    """Yield the page."""
    yield "# Commands\n\nEach command's `--help`. `make docs` writes this page from the parsers."
    for name in COMMANDS:
        parser = import_module(f"hicsr_plugin.cli.{name}").parse_arguments()
        yield f"\n## {parser.prog}\n\n{parser.description}"
        for group in parser._action_groups:
            actions = [one for one in group._group_actions if one.dest not in ("help", "version")]
            if actions:
                yield from [f"\n{group.description}"] if group.description else []
                yield f"\n| {group.title} | |\n|---|---|"
                yield from (f"| `{_usage(one)}` | {_text(one)} |" for one in actions)


def _usage(action: Action) -> str:
    value = str(action.metavar or ",".join(action.choices or ()) or action.dest.upper())
    forms = {None: f" {value}", 0: "", 2: f" {value} {value}", "?": f" [{value}]"}
    return ", ".join(action.option_strings) + forms.get(action.nargs, f" {value} ...")


def _text(action: Action) -> str:
    return re.sub(r"([|*<])", r"\\\1", (action.help or "") % vars(action))


if __name__ == "__main__":
    print(*lines(), sep="\n")
