"""Adds files that other programs wrote to a table, without copying them."""
