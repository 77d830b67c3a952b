from pydantic import BaseModel


class DiagnosisSettings(BaseModel):
    pass
