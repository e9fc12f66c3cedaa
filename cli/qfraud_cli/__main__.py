import sys

from qfraud_cli.main import main

sys.exit(main())
