"""Reads and writes the database. Whatever returns cases is limited to one server's."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from platformdirs import user_data_path
from sqlalchemy import URL, Connection, delete, event, func, make_url, select, text, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.asyncio import AsyncEngine, async_sessionmaker, create_async_engine

from safechat.errors import SafeChatError
from safechat_discord.settings import DAY_SECONDS, Settings
from safechat_discord.tables import Case, Server

_POSTGRES = "postgresql+asyncpg"
_DRIVERS = {"sqlite": "sqlite+aiosqlite", "postgresql": _POSTGRES, "postgres": _POSTGRES}
_MIGRATION_LOCK = 0x5AFEC4A7
_DEFAULTS = Settings()


class SetupError(SafeChatError):
    pass


def _engine(location: str | None) -> AsyncEngine:
    location = location or str(user_data_path("safechat", ensure_exists=True) / "discord.sqlite")
    try:
        url = make_url(location) if "://" in location else URL.create("sqlite", database=location)
        url = url.set(drivername=_DRIVERS[url.get_backend_name()])
    except (ArgumentError, KeyError, ValueError):
        raise SetupError("The database must be a file, or a postgresql:// URL.") from None
    # Without hide_parameters, a failed statement would put users' text in the log.
    options: dict[str, Any] = {"hide_parameters": True, "pool_timeout": None}
    if url.get_backend_name() == "postgresql":
        # Hosts hand out URLs with `sslmode`, which asyncpg takes under another name.
        url = url.set(query={"ssl" if k == "sslmode" else k: v for k, v in url.query.items()})
        try:
            return create_async_engine(url, pool_pre_ping=True, **options)
        except ImportError:
            raise SetupError("PostgreSQL needs a driver: pip install asyncpg") from None
    # One connection, because writers would only wait on each other's locks.
    engine = create_async_engine(url, pool_size=1, max_overflow=0, **options)
    event.listen(engine.sync_engine, "connect", _erase_for_good)
    return engine


def _erase_for_good(connection: Any, _: object) -> None:
    connection.cursor().execute("PRAGMA secure_delete = ON")


def _migrate(connection: Connection) -> None:
    # Shards start together, and a half-made schema must not survive a kill.
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    else:
        connection.execute(text("BEGIN IMMEDIATE"))
    config = Config(attributes={"connection": connection})
    folder = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    command.upgrade(config, "head")


class Store:
    def __init__(self, location: str | None) -> None:
        self.engine = _engine(location)
        self._session = async_sessionmaker(self.engine, expire_on_commit=False)
        self._settings: dict[int, Settings] = {}  # a server is on one shard, so this stays true
        self._configuring = asyncio.Lock()

    async def open(self) -> None:
        try:
            async with self.engine.begin() as connection:
                await connection.run_sync(_migrate)
            self._settings = await self._all_settings()
        except Exception as error:  # the drivers' errors share no base class
            await self.close()
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            newer = isinstance(error, CommandError)
            advice = "Upgrade safechat." if newer else "Check --database."
            raise SetupError(f"Cannot open the database ({cause}). {advice}") from error

    async def close(self) -> None:
        await self.engine.dispose()

    def settings(self, guild_id: int) -> Settings:
        return self._settings.get(guild_id, _DEFAULTS)

    async def configure(self, guild_id: int, **changes: Any) -> Settings:
        """A change is a value, or a function of the present one."""
        async with self._configuring:
            values = self.settings(guild_id).model_dump()
            values |= {k: v(values[k]) if callable(v) else v for k, v in changes.items()}
            settings = Settings(**values)
            async with self._session.begin() as session:
                await session.merge(Server(guild_id=guild_id, settings=settings.model_dump_json()))
            self._settings[guild_id] = settings
        return settings

    async def add_new(self, cases: Sequence[Case]) -> set[int]:
        """The ids of those that were not there yet: a replayed event adds nothing."""
        dialect = postgresql if self.engine.dialect.name == "postgresql" else sqlite
        statement = dialect.insert(Case).on_conflict_do_nothing().returning(Case.id)
        rows = [{c.name: getattr(case, c.name) for c in Case.__table__.columns} for case in cases]
        async with self.engine.begin() as connection:
            return set(await connection.scalars(statement, rows))

    async def change(self, case: Case, *only_if: Any, **changes: Any) -> bool:
        statement = update(Case).where(Case.id == case.id, *only_if).values(changes)
        async with self.engine.begin() as connection:
            changed = bool((await connection.execute(statement)).rowcount)
        if changed or not only_if:
            for name, value in changes.items():
                setattr(case, name, value)
        return changed

    async def cases(self, guild_id: int, *where: Any, limit: int | None = None) -> list[Case]:
        """Newest first."""
        query = select(Case).where(Case.guild_id == guild_id, *where)
        async with self._session() as session:
            return list(await session.scalars(query.order_by(Case.created_at.desc()).limit(limit)))

    async def case(self, guild_id: int, case_id: int) -> Case | None:
        return next(iter(await self.cases(guild_id, Case.id == case_id)), None)

    async def counts(self, guild_id: int, column: Any, *where: Any) -> dict[Any, int]:
        query = select(column, func.count()).where(Case.guild_id == guild_id, *where)
        async with self.engine.connect() as connection:
            return dict((await connection.execute(query.group_by(column))).all())

    async def forget(self, guild_id: int, *where: Any) -> int:
        async with self.engine.begin() as connection:
            statement = delete(Case).where(Case.guild_id == guild_id, *where)
            return (await connection.execute(statement)).rowcount

    async def guilds_with_cases(self, *where: Any) -> list[int]:
        async with self.engine.connect() as connection:
            return list(await connection.scalars(select(Case.guild_id).where(*where).distinct()))

    async def forget_expired(self) -> None:
        stored = await self._all_settings()  # not the cache: other shards' servers are here too
        for guild_id in await self.guilds_with_cases(Case.created_at < time.time() - DAY_SECONDS):
            days = stored.get(guild_id, _DEFAULTS).retention_days
            await self.forget(guild_id, Case.created_at < time.time() - days * DAY_SECONDS)

    async def _all_settings(self) -> dict[int, Settings]:
        async with self._session() as session:
            servers = await session.scalars(select(Server))
            return {each.guild_id: Settings.model_validate_json(each.settings) for each in servers}
