"""`streamclust compile`."""

import click

import streamclust
from streamclust.cli.text import printable


@click.command()
def compile() -> None:
    """Compile all inner loops now, so that no later command has to.

    Run it when an image is built. The result is valid for any user, on any machine of the same
    architecture. It goes into the installed package, or under NUMBA_CACHE_DIR if that is set.

    \b
    Example, in a Dockerfile:
      RUN pip install streamclust && streamclust compile
    """
    kernels, new, folder = streamclust.compile_kernels()
    click.echo(printable(f"{kernels} kernels, {new} of them new, are in {folder}."))
