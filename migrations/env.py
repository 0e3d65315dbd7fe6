"""Alembic's entry point. It only writes SQL, which the caller runs in a transaction of its own."""

from alembic import context

from streamclust.store.tables import VERSION_TABLE

context.configure(
    dialect_name=context.config.attributes["dialect"],
    version_table=VERSION_TABLE,
    transactional_ddl=False,
    literal_binds=True,
)
context.run_migrations()
