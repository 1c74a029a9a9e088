"""The released home of `BuildOptions`. The container engines themselves are in `backends.engines`."""

from bootcamp_build.backends.engines import BuildOptions

__all__ = ["BuildOptions"]
