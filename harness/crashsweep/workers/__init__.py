"""Starting and supervising the user's processes."""
