"""The models that a key may use."""

from fastapi import APIRouter

from app.auth import AnyCaller
from app.context import Shared
from app.openai.schemas import ERRORS, Model, ModelList
from llmspool.settings import Settings
from llmspool.tasks.admission import choose_model

router = APIRouter(prefix="/v1/models", tags=["OpenAI"], responses=ERRORS)


@router.get("", summary="List the models that the key may use")
async def list_usable_models(caller: AnyCaller, context: Shared) -> ModelList:
    """With their prices."""
    settings = context.spool.settings
    return ModelList(data=[_model(settings, name) for name in settings.models if caller.submits_as.may_use_model(name)])


@router.get("/{model:path}", summary="Get a model")
async def get_usable_model(model: str, caller: AnyCaller, context: Shared) -> Model:
    """By its configured name, or the provider's."""
    return _model(context.spool.settings, choose_model(context.spool.settings, caller.submits_as, model, ""))


def _model(settings: Settings, name: str) -> Model:
    model = settings.models[name]
    return Model(
        id=name,
        name=model.name,
        default=name == settings.default_model,
        input_price=model.input_price,
        output_price=model.output_price,
        currency=settings.currency,
        max_tokens=model.max_tokens,
    )
