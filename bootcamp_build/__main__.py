"""The `bootcamp` program. What is set here affects the whole process, so the Python API leaves it alone."""

from bootcamp_build import cli, installation
from bootcamp_build.cli.masking import mask_printed_secrets


def main() -> None:
    installation.skip_unused_imports()
    mask_printed_secrets()
    cli.main(prog_name="bootcamp")


if __name__ == "__main__":
    main()
