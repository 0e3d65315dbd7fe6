"""What a role lacks, as the statements that would give it."""

from collections.abc import Iterator

from streamclust.databases.base import Session
from streamclust.databases.catalog import Table, literal

RELATIONS = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
_STATE_TABLES = "^streamclust_(version|jobs|runs|leases|blobs)$"
_WRITING = ("SELECT", "INSERT", "UPDATE", "DELETE")

Need = tuple[str, str]  # a statement, and the test that makes it needless


def missing_grants(
    session: Session, source: Table | None, schema: str | None, alter: bool
) -> list[str]:
    role = session.value("SELECT quote_ident(current_user)")
    needs = list(_to_read(session, role, source, alter)) if source else []
    needs += [] if schema is None else _to_write(session, role, schema)
    return [cure for cure, test in needs if not session.value(f"SELECT {test}")]


def _to_read(session: Session, role: str, source: Table, alter: bool) -> Iterator[Need]:
    facts = (
        f"FROM {RELATIONS} WHERE n.nspname = {literal(source.schema)} "
        f"AND c.relname = {literal(source.name)}"
    )
    home = _name(session, source.schema)
    table = f"{home}.{_name(session, source.name)}"
    yield (
        f"GRANT USAGE ON SCHEMA {home} TO {role};",
        f"has_schema_privilege(n.oid, 'USAGE') {facts}",
    )
    readable = ["has_any_column_privilege(c.oid, 'SELECT')"] + [
        f"has_column_privilege(c.oid, {literal(column.name)}, 'SELECT')"
        for column in source.columns
    ]
    yield f"GRANT SELECT ON {table} TO {role};", f"{' AND '.join(readable)} {facts}"
    if alter:
        yield f"ALTER TABLE {table} OWNER TO {role};", f"pg_has_role(c.relowner, 'USAGE') {facts}"


def _to_write(session: Session, role: str, schema: str) -> Iterator[Need]:
    output, spelled = _name(session, schema), literal(schema)
    grant = f"GRANT USAGE, CREATE ON SCHEMA {output} TO {role};"
    if not session.value(f"SELECT true FROM pg_namespace WHERE nspname = {spelled}"):
        may_create = "has_database_privilege(current_database(), 'CREATE')"
        yield f"CREATE SCHEMA {output}; {grant}", may_create
        return
    rights = (f"has_schema_privilege({spelled}, '{right}')" for right in ("USAGE", "CREATE"))
    yield grant, " AND ".join(rights)
    for oid, name in session.rows(
        f"SELECT c.oid, c.relname FROM {RELATIONS} "
        f"WHERE n.nspname = {spelled} AND c.relname ~ '{_STATE_TABLES}' ORDER BY 2"
    ):
        rights = (f"has_table_privilege({oid}, '{right}')" for right in _WRITING)
        yield f"GRANT {', '.join(_WRITING)} ON {output}.{name} TO {role};", " AND ".join(rights)


def _name(session: Session, name: str) -> str:
    """Quoted only where it must be, since a person will read it."""
    return str(session.value(f"SELECT quote_ident({literal(name)})"))
