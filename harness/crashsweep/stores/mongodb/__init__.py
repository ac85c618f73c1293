"""MongoDB, as a replica set of one."""
