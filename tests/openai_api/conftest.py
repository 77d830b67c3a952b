import json

import openai
import pytest

from tests.harness import eventually, unique

CHAT = "/v1/chat/completions"


def line(custom_id, *script, prompt=None, url=CHAT, **body):
    if url == CHAT:
        body.setdefault("messages", [{"role": "user", "content": prompt or unique()}])
    return {"custom_id": custom_id, "method": "POST", "url": url, "body": body | ({"script": script} if script else {})}


def jsonl(lines):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in lines).encode()


class Sdk(openai.OpenAI):
    """The stock client, with a few shorthands."""

    def __init__(self, api):
        key = api.headers["authorization"].removeprefix("Bearer ")
        http = openai.DefaultHttpxClient(trust_env=False, verify=False)
        super().__init__(base_url=str(api.base_url.join("/v1")), api_key=key, http_client=http)
        self.api = api

    def upload(self, lines, **options):
        content = lines if isinstance(lines, bytes) else jsonl(lines)
        return self.files.create(file=("input.jsonl", content), purpose="batch", **options)

    def start(self, lines, endpoint=CHAT, completion_window="24h", **options):
        file = self.upload(lines)
        return self.batches.create(
            input_file_id=file.id, endpoint=endpoint, completion_window=completion_window, **options
        )

    def until(self, batch, check):
        return eventually(lambda: check(now := self.batches.retrieve(batch.id)) and now)

    def ended(self, batch):
        return self.until(batch, lambda now: now.status in ("completed", "failed", "expired", "cancelled"))

    def run(self, lines, **options):
        return self.ended(self.start(lines, **options))

    def lines(self, file_id):
        lines = [json.loads(each) for each in self.files.content(file_id).text.splitlines()]
        assert len({each["custom_id"] for each in lines}) == len(lines)
        return {each["custom_id"]: each for each in lines}

    def retry(self, batch):
        return self.post(f"/batches/{batch.id}/retry", cast_to=openai.types.Batch)

    def results(self, batch, **query):
        return self.api.expect(200, "GET", f"/v1/batches/{batch.id}/results", params=query)


def counts(batch):
    return batch.request_counts.total, batch.request_counts.completed, batch.request_counts.failed


def content_of(output_line):
    return output_line["response"]["body"]["choices"][0]["message"]["content"]


@pytest.fixture
def sdk(api):
    with Sdk(api) as sdk:
        yield sdk
