"""Alembic's entry point. The caller gives a connection, in a transaction, set to the schema."""

from alembic import context

from streamclust.store.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
