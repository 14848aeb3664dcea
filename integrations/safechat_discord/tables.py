"""The database's tables. A change here needs a migration in migrations/versions."""

from sqlalchemy import JSON, BigInteger, Double, Index, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Table(DeclarativeBase):
    type_annotation_map = {int: BigInteger, float: Double, str: Text, list[int]: JSON}  # noqa: RUF012


class Server(Table):
    __tablename__ = "safechat_servers"

    guild_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    settings: Mapped[str]


class Case(Table):
    """One flagged version of one message, and what was done about it."""

    __tablename__ = "safechat_cases"
    __table_args__ = (
        UniqueConstraint("message_id", "version", name="safechat_cases_once"),
        Index("safechat_cases_by_author", "guild_id", "author_id"),
    )

    # Random, so that a button can never come to mean another case, or tell how many there are.
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    guild_id: Mapped[int]
    channel_id: Mapped[int]
    message_id: Mapped[int]
    version: Mapped[int]  # when the message was edited, in milliseconds; 0 if never
    author_id: Mapped[int]
    author_name: Mapped[str]
    created_at: Mapped[float]
    category: Mapped[str]
    score: Mapped[float]
    # These three are empty unless something was done, or reported.
    text: Mapped[str]
    context: Mapped[str]
    quote: Mapped[str]
    # "pending" and "reposted" on the way to "observed", "nudged", "replaced", "removed" or "kept"
    state: Mapped[str]
    note: Mapped[str]  # what went wrong, for the moderators
    repost_ids: Mapped[list[int]]
    strike: Mapped[bool]
    timed_out: Mapped[bool]
    review: Mapped[str | None]  # "confirmed" or "undone"

    @property
    def link(self) -> str:
        shown = self.repost_ids[0] if self.state == "replaced" else self.message_id
        return f"https://discord.com/channels/{self.guild_id}/{self.channel_id}/{shown}"
