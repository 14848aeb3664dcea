"""Servers' settings, and cases."""

import sqlalchemy as sql
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "safechat_servers",
        sql.Column("guild_id", sql.BigInteger, primary_key=True, autoincrement=False),
        sql.Column("settings", sql.Text, nullable=False),
    )
    required = {
        sql.BigInteger: ("guild_id", "channel_id", "message_id", "version", "author_id"),
        sql.Double: ("created_at", "score"),
        sql.Text: ("author_name", "category", "text", "context", "quote", "state", "note"),
        sql.JSON: ("repost_ids",),
        sql.Boolean: ("strike", "timed_out"),
    }
    op.create_table(
        "safechat_cases",
        sql.Column("id", sql.BigInteger, primary_key=True, autoincrement=False),
        *(sql.Column(name, kind, nullable=False) for kind in required for name in required[kind]),
        sql.Column("review", sql.Text),
        sql.UniqueConstraint("message_id", "version", name="safechat_cases_once"),
    )
    op.create_index("safechat_cases_by_author", "safechat_cases", ["guild_id", "author_id"])
