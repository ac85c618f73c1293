"""Servers in containers, through the docker SDK."""
