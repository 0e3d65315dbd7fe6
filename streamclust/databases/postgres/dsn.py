"""Reading a Postgres DSN without ever repeating it: it may hold a password."""

import re
from urllib.parse import quote, unquote

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from streamclust.errors import UsageError

# The password runs to the last @ before the host, so one that was pasted unescaped still works.
_URL = re.compile(
    r"(?P<scheme>[\w+]+)://(?:(?P<user>[^:/?]*):(?!\d+/[^@]*\?)(?P<password>.*)@)?(?P<rest>.*)",
    re.DOTALL,
)


def parse_dsn(dsn: str) -> dict[str, str]:
    """The libpq settings in a URL or a `key=value` string."""
    if url := _URL.fullmatch(dsn):
        login = ""
        if url["password"] is not None:
            login = f"{_escaped(url['user'])}:{_escaped(url['password'])}@"
        dsn = f"postgresql://{login}{url['rest']}"
    try:
        return {name: str(value) for name, value in conninfo_to_dict(dsn).items()}
    except ProgrammingError:
        raise UsageError(
            "--dsn is not a valid Postgres address. Write postgresql://user:password@host:5432/"
            "database, with special characters percent-encoded."
        ) from None


def _escaped(text: str) -> str:
    is_encoded = not re.search(r"%(?![0-9a-fA-F]{2})", text)
    return quote(unquote(text) if is_encoded else text, safe="")
