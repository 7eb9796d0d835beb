import sys

from afcjax.cli import main

sys.exit(main())
