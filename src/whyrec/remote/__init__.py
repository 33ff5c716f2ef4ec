"""Lets a command take a URL, such as s3://bucket/prefix, where it takes a path.

Each context manager yields a local path. A path comes back as it is; a URL is copied to and from
a temporary folder. Declare the option as `str`, since `Path` drops one of a URL's slashes.
"""

from whyrec.remote.locations import (
    delivered,
    for_managing,
    for_reading,
    for_serving,
    for_training,
)

__all__ = ["delivered", "for_managing", "for_reading", "for_serving", "for_training"]
