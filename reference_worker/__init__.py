"""An order worker that survives a fault at any of its operations. Start reading at `worker.py`."""
