"""All I/O: servers, the network, the relay, processes and the clock."""
