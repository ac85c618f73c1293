"""Sans-I/O framers: bytes to operations."""
