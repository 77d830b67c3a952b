"""What `up` prints once everything is ready."""

import json
import shlex
import urllib.request
from pathlib import Path

from llmspool.settings import Settings

PROMPT = "What is the capital of France? Answer in one sentence."
LOCAL_MODEL_NOTE = """\
The model is a tiny local one: good for checking the wiring, poor at judgement.
Set MODEL_BASE_URL, MODEL_NAME and MODEL_API_KEY to use your own.

"""


def welcome(settings: Settings, env: dict[str, str], data_dir: Path) -> str:
    model_to_name = None if settings.default_model else next(iter(settings.models), None)
    url = env["LLMSPOOL_URL"]
    return f"""
llmspool is up.

  API        {url}  (reference at {url}/docs)
  Console    {url}/console  (sign in with either key)
  API key    {env["LLMSPOOL_API_KEY"]}
  Admin key  {env["LLMSPOOL_ADMIN_KEY"]}
  Settings   {data_dir / ".env"}
  Logs       {data_dir / "logs"}

Try it:

  {_curl_line(url, env["LLMSPOOL_API_KEY"], model_to_name)}

{"" if settings.models else LOCAL_MODEL_NOTE}Ctrl-C stops everything and keeps the data."""


def _curl_line(url: str, key: str, model: str | None) -> str:
    body = {"prompt": PROMPT} | ({"model": model} if model else {})
    words = ["curl", "-sS", f"{url}/tasks"]
    if urllib.request.getproxies().keys() & {"http", "all"}:
        words += ["--noproxy", "127.0.0.1"]
    for header in (f"Authorization: Bearer {key}", "Prefer: wait=60", "Content-Type: application/json"):
        words += ["-H", header]
    return shlex.join([*words, "-d", json.dumps(body)])
