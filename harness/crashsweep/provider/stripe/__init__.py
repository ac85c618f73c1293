"""The Stripe preset: payments and refunds, with the state that makes a repeat visible."""
