"""One folder for each store, which holds all that is known of it."""
