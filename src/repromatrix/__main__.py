import sys

from repromatrix.cli.main import main

sys.exit(main())
