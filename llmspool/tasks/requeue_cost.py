"""What one more call for each of some tasks is likely to cost. None if none of their models has prices."""

from collections.abc import Mapping, Sequence

from llmspool.db.database import Database, Transaction, array, records
from llmspool.models.prices import LIKELY_COST, price_parameters
from llmspool.spool import Spool
from llmspool.tasks.admission import NewTask


async def cost_of_stored(spool: Spool, tx: Transaction, model_of: Mapping[str, str]) -> float | None:
    ids = {model: array(each for each in model_of if model_of[each] == model) for model in set(model_of.values())}
    return await _total(spool, tx, "llmspool.tasks AS job WHERE id = ANY (%(tasks)s::uuid[])", ids)


async def cost_of_new(spool: Spool, tasks: Sequence[NewTask]) -> float | None:
    sizes = {
        model: records(
            {"input_estimate": task.input_estimate, "max_tokens": task.max_tokens}
            for task in tasks
            if task.model == model
        )
        for model in {task.model for task in tasks}
    }
    return await _total(
        spool, spool.db, "json_to_recordset(%(tasks)s) AS job (input_estimate int, max_tokens int)", sizes
    )


async def _total(spool: Spool, source: Database | Transaction, jobs: str, by_model: dict[str, str]) -> float | None:
    costs = []
    for model, tasks in by_model.items():
        [(cost,)] = await source.fetch(
            f"SELECT sum({LIKELY_COST}) FROM {jobs}", price_parameters(spool.settings.models[model]) | {"tasks": tasks}
        )
        costs += [] if cost is None else [cost]
    return sum(costs) if costs else None
