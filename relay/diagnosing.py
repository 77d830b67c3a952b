from llmspool.spool import Spool


async def run_diagnosis(spool: Spool) -> None:
    pass
