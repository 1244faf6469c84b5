"""`python -m manifoldkit` is the `manifoldkit` command."""

from manifoldkit.cli import main

if __name__ == "__main__":
    main()
