"""Servers in containers: testcontainers makes them, and the docker SDK kills and restarts them."""
