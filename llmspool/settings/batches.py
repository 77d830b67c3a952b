from pydantic import BaseModel


class BatchSettings(BaseModel):
    pass
