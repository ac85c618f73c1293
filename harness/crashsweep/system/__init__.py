"""The operating system: processes, ports, folders and the event loop."""
