"""What can be done to a table. Each operation stages its changes in a `PendingCommit`."""
