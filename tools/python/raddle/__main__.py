"""`python -m raddle COMMAND`, which is how the `raddle` program starts its Python commands."""

import sys

from ._commands import main

sys.exit(main(sys.argv[1:]))
