"""`functools.cached_property` without the lock that it has before Python 3.12.

In those versions, all instances of a class share one lock for each property. Threads would then
plan their scans one at a time, and a child forked while another thread held the lock would hang.
"""

# ruff: noqa: TID251

import functools
import sys
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))
