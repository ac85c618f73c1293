"""Kafka: one broker, which is its own KRaft controller."""
