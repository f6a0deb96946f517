"""`python -m nearfit`."""

from nearfit.cli import main

if __name__ == "__main__":
    main()
