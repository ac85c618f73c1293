"""The saga coordinator. It knows steps and compensations, and nothing about orders."""
