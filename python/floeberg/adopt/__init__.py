"""Adds files that other programs wrote to a table, without copying them.

`add_files` reads the footers of Parquet files (a "lake") and stages the commit. `name_mapping`
matches their columns to the table's. `first_import` also creates the table if it is missing.
"""
