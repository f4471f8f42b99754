"""The messages of the Iceberg REST catalog protocol."""
