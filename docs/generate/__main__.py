"""Rewrites the generated parts of a page, with its figures.

    python -m docs.generate reproduction
    python -m docs.generate transfer WORKDIR
    python -m docs.generate networks WORKDIR
    python -m docs.generate fashion WORKDIR

The last three also publish the per-run results, from a work directory in which the page's launch
files have run.
"""

import sys

from docs.generate import fashion, networks, reproduction, transfer

match sys.argv[1:]:
    case ["reproduction"]:
        reproduction.write()
    case ["transfer", workdir]:
        transfer.write(workdir)
    case ["networks", workdir]:
        networks.write(workdir)
    case ["fashion", workdir]:
        fashion.write(workdir)
    case _:
        sys.exit(__doc__)
