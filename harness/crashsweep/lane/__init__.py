"""The lane process, which performs one run at a time. The front imports only `messages`."""
