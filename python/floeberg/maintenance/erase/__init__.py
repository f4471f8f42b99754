"""Erases rows for good: from every branch and tag, from the history, and from storage.

The core finds the files that have a *trace* of the rows. `change` is the one commit that gives each
affected branch and tag a new snapshot (`successor`), and expires the snapshots with a trace. Just
before it is sent, the files to delete are noted in a `worklist`, so that a later run can finish the
job if this one is killed. `metadata_log` makes the table forget its earlier metadata files, and
`freeing` deletes what is unreachable. `steps` puts these in order.
"""
