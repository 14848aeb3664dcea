"""Alembic runs this on the connection that the store hands it."""

from alembic import context

context.configure(
    context.config.attributes["connection"],
    version_table="safechat_version",  # the database may be shared with a bot that has its own
)
with context.begin_transaction():
    context.run_migrations()
