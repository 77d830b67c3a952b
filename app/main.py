"""The API role."""

from app.api import Api
from app.context import Context
from llmspool.db.signals import Signal
from llmspool.runtime.loops import in_background, until_database_answers
from llmspool.runtime.role import Role
from llmspool.settings import SettingError
from llmspool.tenants.first_keys import apply_first_keys


async def main(role: Role) -> None:
    spool = role.spool
    context = Context(spool)

    async def load_keys() -> None:
        await apply_first_keys(spool.db, spool.settings)
        await context.directory.refresh()

    await until_database_answers("load keys", load_keys)
    if not context.directory:
        raise SettingError("No key could use the API: set LLMSPOOL_API_KEY and LLMSPOOL_ADMIN_KEY to new values.")
    signals = {
        Signal.TASKS_ENDED: context.waiters.on_ended,
        Signal.TENANTS_CHANGED: context.directory.refresher.wake,
    }
    async with (
        in_background(context.waiters.run(), context.directory.refresher.run(), spool.db.signals.listen(signals)),
        role.serving(Api(context)),
    ):
        await role.until_stopped()
        context.waiters.close()
