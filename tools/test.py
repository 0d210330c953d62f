"""The same as `mmtline test`; see --help."""

import sys

from mmtline.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
