"""From a finished fit to the tables that users read."""
