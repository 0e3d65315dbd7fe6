"""Reading a SQLAlchemy URL without ever repeating its secrets."""

import re
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote_plus

from streamclust.databases.readable import Address
from streamclust.util.errors import UsageError

if TYPE_CHECKING:  # it is slow to load, and every run asks `is_foreign`
    import sqlalchemy as sa

MASK = "***"

_FOREIGN = re.compile(r"(?!(postgres(ql)?|duckdb)\b)\w{2,}(\+\w+)?://", re.IGNORECASE)
# Every driver has its own words for secrets, so a parameter is one unless it is listed here.
_PUBLIC_PARAMETER = re.compile(
    r"host|port|unix_socket|user|charset|collation|driver|protocol|database|catalog|schema|role"
    r"|warehouse|location|region_name|service_name|http_path|read_default_(file|group)|\w*timeout"
    r"|ssl_(ca|capath|cert|key|mode)",
    re.IGNORECASE,
)
_SECOND_AT_SIGN = re.compile(r"[\w+]+://[^:/]*:[^@]*@.*@", re.DOTALL)  # after a password
_SWITCH = re.compile(r"true|false|yes|no", re.IGNORECASE)


def is_foreign(dsn: object) -> bool:
    return bool(_FOREIGN.match(str(dsn)))


def parse_url(dsn: str, option: str) -> "sa.URL":
    import sqlalchemy as sa

    try:
        url = sa.make_url(dsn)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # After an unescaped @, the rest of a password would pass for the host, and be shown.
    if url is None or _SECOND_AT_SIGN.match(dsn):
        raise UsageError(
            f"{option} is not a valid URL. Write dialect+driver://user:password@host:port/database"
            ", with special characters percent-encoded."
        )
    if file := file_of(url):
        return url.set(database=str(file))
    return url


def file_of(url: "sa.URL") -> Path | None:
    """The file of an SQLite database."""
    if url.get_backend_name() != "sqlite" or "uri" in url.query:
        return None
    return Path(url.database or "").expanduser().absolute()


def address(dsn: str) -> Address:
    return Address(shown(dsn), place_of(parse_url(dsn, "--source-dsn")))


def shown(dsn: str) -> str:
    """Without secrets. Such a parameter keeps its name, so that nothing connects without it."""
    url = parse_url(dsn, "--source-dsn")
    masked = dict.fromkeys(_secret_parameters(url), MASK)
    public = url.create(
        url.drivername,
        url.username,
        None,
        url.host,
        url.port,
        url.database,
        {**url.query, **masked},
    )
    return public.render_as_string().replace(quote_plus(MASK), MASK)


def place_of(url: "sa.URL") -> str:
    if file := file_of(url):
        return str(file.resolve())
    server = url.query.get("unix_socket") or url.host or url.get_backend_name()
    port = f":{url.port}" if url.port else ""
    return f"{server}{port}/{url.database or ''}"


def without_secrets(text: str, url: "sa.URL") -> str:
    """A driver's message. It may quote parts of a parameter that is a connection string."""
    values = [value for name in _secret_parameters(url) for value in url.normalized_query[name]]
    parts = [part for value in values for part in re.findall(r"=\{?([^;}]+)", value)]
    secrets = filter(None, [url.password, *values, *parts])
    for secret in sorted(secrets, key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
    return text


def _secret_parameters(url: "sa.URL") -> list[str]:
    return [
        name
        for name, value in url.query.items()
        if not (_PUBLIC_PARAMETER.fullmatch(name) or _SWITCH.fullmatch(str(value)))
    ]
