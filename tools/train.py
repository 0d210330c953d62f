"""The same as `mmtline train`; see --help."""

import sys

from mmtline.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
