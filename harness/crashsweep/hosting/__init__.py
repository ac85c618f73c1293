"""Where a server runs: a local binary or a container. It names no store."""
