"""A run: plan, snapshot, match, passes, publish. Nothing here knows one algorithm from another."""
