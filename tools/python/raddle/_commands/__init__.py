"""Parses the command line, and turns errors into exit codes. A command imports its libraries only when it runs."""

import argparse
import signal
import sys
import textwrap

from .._errors import Error
from . import check, export, generate, serve

COMMANDS = {"check": check, "export": export, "generate": generate, "serve": serve}
HELP_COLUMNS = 80


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="raddle")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        description, epilog = textwrap.fill(command.SUMMARY, HELP_COLUMNS), f"Example:\n  {command.EXAMPLE}"
        layout = argparse.RawDescriptionHelpFormatter
        command.add_options(
            commands.add_parser(
                name, description=description, epilog=epilog, formatter_class=layout, allow_abbrev=False
            )
        )
    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        commands.choices[options.command].error(f"unrecognized arguments: {' '.join(unknown)}")

    # An exception unwinds, which removes unfinished files and ends the workers.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        COMMANDS[options.command].run(options)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except ModuleNotFoundError as missing:
        if missing.name == "raddle._native":
            return fail("the Python package was built without its compiled module, which needs nanobind")
        return fail(f"`raddle {options.command}` needs the Python module {missing.name}, which {sys.executable} lacks")
    except MemoryError:
        return fail("out of memory")
    except Error as error:
        return fail(str(error))
    return 0


def fail(cause: str) -> int:
    print(f"raddle: error: {cause}", file=sys.stderr)
    return 1
