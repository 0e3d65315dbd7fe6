"""Jobs, runs, leases and blobs. Revisions count up, so that a newer one can be recognised."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "streamclust_jobs",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("published_run", sa.Integer),
        sa.Column("pending_run", sa.Integer),
        sa.Column("next_cluster_id", sa.Integer, nullable=False),
    )
    op.create_table(
        "streamclust_runs",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("full_refresh", sa.Boolean, nullable=False),
        sa.Column("holds_data", sa.Boolean, nullable=False),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("updated_at", sa.DateTime, nullable=False),
        sa.Column("options", sa.Text, nullable=False),
        sa.Column("plan", sa.Text),
        sa.Column("progress", sa.Text),
        sa.Column("summary", sa.Text),
    )
    op.create_table(
        "streamclust_leases",
        sa.Column("job", sa.Text, primary_key=True),
        sa.Column("token", sa.BigInteger, nullable=False),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("pid", sa.Integer, nullable=False),
        sa.Column("renewed_at", sa.DateTime, nullable=False),
    )
    if op.get_context().dialect.name == "postgresql":  # on DuckDB, each run has tables of its own
        op.create_table(
            "streamclust_blobs",
            sa.Column("address", sa.BigInteger, primary_key=True, autoincrement=False),
            sa.Column("piece", sa.Integer, primary_key=True, autoincrement=False),
            sa.Column("data", sa.LargeBinary, nullable=False),
        )
        # Blobs are packed already, so no time should go into compressing them.
        op.execute("ALTER TABLE streamclust_blobs ALTER data SET STORAGE EXTERNAL")
