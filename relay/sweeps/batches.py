from llmspool.spool import Spool


async def run_batches(spool: Spool) -> None:
    pass
