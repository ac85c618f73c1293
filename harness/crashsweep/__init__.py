"""Inject a fault at every point of a background job."""
