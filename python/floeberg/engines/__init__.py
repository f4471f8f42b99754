"""Adapters to query engines. Each is imported on first use, and needs its engine installed."""
