import sys

from svmtree._cli import main

sys.exit(main())
