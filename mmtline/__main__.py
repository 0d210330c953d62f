import sys

from mmtline.cli import main

sys.exit(main())
