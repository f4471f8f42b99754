"""Makes files that other programs wrote part of a table, without copying them.

`add_files` reads the footers of a set of data files (a "lake") and stages the commit.
`name_mapping` matches their columns to the table's, and `other_readers` finds what other engines
cannot read in them. `first_import` also creates a missing table.

`adoption` keeps a table equal to a `source`, which `recognize` opens. A source is a `hive` lake, or
a `delta` or `hudi` table. Those two are `logged`: a library reads their files and columns from a
`local_copy` of their log, and `source_columns` gives the columns their field ids.
"""
