"""`python -m minicluster` is the `minicluster` command."""

from minicluster.cli import main

if __name__ == "__main__":
    main()
