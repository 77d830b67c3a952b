from pydantic import BaseModel


class MonitoringSettings(BaseModel):
    pass
