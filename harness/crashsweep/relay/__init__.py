"""Between a process and its servers: it sees each operation, and can hold it or damage its link."""
