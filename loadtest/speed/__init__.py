"""The service under load, beside the servers that users would run instead."""
