"""`python -m crashsweep`."""

from crashsweep.cli import main

raise SystemExit(main())
