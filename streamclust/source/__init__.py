"""The user's table: what to read of it, and how its values become items."""
