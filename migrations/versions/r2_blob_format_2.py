"""Blobs of format 2. The tables stay as they are; the revision keeps older releases out."""

revision = "2"
down_revision = "1"


def upgrade() -> None:
    pass
