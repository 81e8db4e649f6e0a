"""Every command's help ends with an example, which uses only options that the help lists."""

import re

from harness import raddle


def check_help(*command):
    """Returns how many commands it has checked."""
    text = raddle(*command, "--help")
    options, example = text.split("Example:")
    assert example.split()[: 1 + len(command)] == ["raddle", *command]
    section = options.partition("SUBCOMMANDS:")[2]
    subcommands = re.findall(r"^  ([a-z]+)", section, re.MULTILINE)
    if not subcommands:
        assert set(re.findall(r" (--?[a-z-]+)", example)) <= set(re.findall(r"--?[a-z][a-z-]*", options)), command
    return 1 + sum(check_help(*command, name) for name in subcommands)


def test_every_command_has_an_example():
    assert check_help() >= 24
    assert "Example:" in raddle("generate", "--prompt", "x", "--help")
