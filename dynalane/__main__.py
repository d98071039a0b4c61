"""``python -m dynalane``."""

from dynalane.experiments.cli.main import main

if __name__ == "__main__":
    main()
