"""All time and all waiting, on the real clock or the virtual one."""
