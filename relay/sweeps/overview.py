from llmspool.spool import Spool


async def run_overview(spool: Spool) -> None:
    pass
