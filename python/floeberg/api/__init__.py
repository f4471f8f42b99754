"""The classes and functions that users call. They hand the work to the packages below."""
