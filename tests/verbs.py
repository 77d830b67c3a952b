"""Steps of the lifecycle, for tests that play the roles themselves."""

from llmspool.jobs import leases
from llmspool.jobs.outcomes import Origin, Report, Success
from llmspool.jobs.settle import settle
from llmspool.models.prices import price_parameters
from llmspool.tasks.admission import admit
from llmspool.tasks.submission import Submission
from llmspool.tasks.submit import submit
from llmspool.tenants.first_keys import apply_first_keys
from llmspool.tenants.tenant import Tenant

TENANT = Tenant(name="default", created_at=0, unfinished=0)


async def prepare(spool):
    await apply_first_keys(spool.db, spool.settings)


def new_task(spool, **fields):
    return admit(spool, TENANT, Submission(**{"prompt": "Hello", **fields}))


async def submit_tasks(spool, count=1, **fields):
    [tasks] = await submit(spool, [[new_task(spool, **fields) for _ in range(count)]])
    return [task.id for task in tasks]


async def claim(spool, ids, dispatch=1, token=1):
    jobs = [(task_id, dispatch) for task_id in ids]
    terms = price_parameters(spool.settings.models["default"]) | {"called_model": "default"}
    async with spool.db.transaction() as tx:
        return await leases.claim(tx, spool.tasks, jobs, leases.Claimant("test", "test", token, 60), terms)


def answer(text="Hi"):
    return Success(result=f'{{"text": "{text}"}}'.encode(), response=b"{}")


async def report(spool, claims, outcome):
    reports = [Report(each, outcome, Origin("topic", 0, 0), 0.1, "default") for each in claims]
    await settle(spool.db, spool.tasks, "test", reports)


async def lose(spool):
    await spool.db.fetch("UPDATE llmspool.tasks SET lease_until = '2020-01-01' WHERE status = 'running' RETURNING 1")
    return await leases.expire_leases(spool.db, spool.tasks, spool.settings)
