import sys

from afcjax.cli import program

sys.exit(program())
