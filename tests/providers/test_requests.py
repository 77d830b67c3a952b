import pytest
from pydantic import ValidationError

from llmspool.settings import ModelSettings, SettingError
from tests.providers.exchange import HELLO, KEY, error, prepare, provider, read, sent
from worker.providers import keys
from worker.providers.quirks import provider_of


@pytest.mark.parametrize(
    ("host", "kind"),
    [
        ("api.openai.com", "openai"),
        ("ours.openai.azure.com", "azure"),
        ("api.anthropic.com", "anthropic"),
        ("api.deepseek.com", "deepseek"),
        ("dashscope-intl.aliyuncs.com", "dashscope"),
        ("open.bigmodel.cn", "zhipu"),
        ("api.moonshot.ai", "moonshot"),
        ("generativelanguage.googleapis.com", "gemini"),
        ("openrouter.ai", "openrouter"),
        ("notopenrouter.ai", "generic"),
        ("127.0.0.1:8000", "generic"),
    ],
)
def test_the_provider_is_guessed_from_the_host(host, kind):
    assert provider_of(ModelSettings(base_url=f"https://{host}/v1", name="m")) == kind


@pytest.mark.parametrize(
    ("kind", "base", "path"),
    [
        ("generic", "/v1/", "/v1/chat/completions"),
        ("generic", "/v1/chat/completions", "/v1/chat/completions"),
        ("azure", "", "/openai/v1/chat/completions"),
        ("azure", "/openai/v1/", "/openai/v1/chat/completions"),
        ("azure", "/openai/deployments/d?api-version=1", "/openai/deployments/d/chat/completions?api-version=1"),
        ("anthropic", "", "/v1/messages"),
        ("anthropic", "/gateway/v1/", "/gateway/v1/messages"),
        ("anthropic-openai", "/v1", "/v1/chat/completions"),
    ],
)
def test_urls(kind, base, path):
    assert provider(kind, base_url=f"http://127.0.0.1{base}").url == f"http://127.0.0.1{path}"


@pytest.mark.parametrize(
    ("kind", "key", "expected"),
    [
        ("openai", KEY, {"authorization": f"Bearer {KEY}"}),
        ("ollama", None, {}),
        ("azure", KEY, {"api-key": KEY}),
        ("azure", "eyJa.b.c", {"authorization": "Bearer eyJa.b.c"}),
        ("anthropic", KEY, {"authorization": f"Bearer {KEY}", "anthropic-version": "2026-10-21"}),
    ],
)
def test_headers(kind, key, expected):
    headers = prepare(provider(kind, api_key=key)).headers
    assert {
        name: headers[name] for name in headers.keys() - {"content-type", "accept-encoding", "user-agent"}
    } == expected


@pytest.mark.parametrize(
    ("field", "kinds"),
    [
        ("max_completion_tokens", "openai azure dashscope moonshot"),
        ("max_tokens", "deepseek zhipu anthropic-openai gemini openrouter vllm llama.cpp ollama generic"),
    ],
)
def test_the_cap_has_the_one_name_that_the_provider_heeds(field, kinds):
    for kind in kinds.split():
        assert sent(provider(kind), max_tokens=9) == {"messages": HELLO, "model": "asked", field: 9}, kind
    assert sent(provider("gemini", max_tokens_field=field), max_tokens=9)[field] == 9


def test_the_cap_is_the_tasks_then_the_models_then_the_default():
    assert sent(provider(max_tokens=2), max_tokens=1, default_cap=3)["max_tokens"] == 1
    assert sent(provider(max_tokens=2), default_cap=3)["max_tokens"] == 2
    assert sent(provider(), default_cap=3)["max_tokens"] == 3
    assert "max_tokens" not in sent(provider())


def test_a_tasks_params_win_and_leave_the_models_alone():
    model = provider(params={"top_p": 0.1, "seed": 1, "temperature": 1})
    body = sent(model, params={"seed": 2**70}, temperature=0)
    assert (body["top_p"], body["seed"], body["temperature"]) == (0.1, 2**70, 0)
    assert sent(model)["seed"] == 1


@pytest.mark.parametrize("kind", ["moonshot", "anthropic"])
def test_temperature_is_left_out_where_it_is_refused(kind):
    assert "temperature" not in sent(provider(kind), temperature=0.5)
    assert sent(provider(kind, omit_params=[]), temperature=0.5)["temperature"] == 0.5


@pytest.mark.parametrize(("kind", "role"), [("openai", "developer"), ("deepseek", "system")])
def test_the_developer_role(kind, role):
    assert sent(provider(kind), messages=[{"role": "developer", "content": "x"}, *HELLO])["messages"][0]["role"] == role


def test_the_idempotency_key_is_stable_but_differs_for_each_repair():
    model = provider(idempotency_header="Idempotency-Key")
    repairs = [None, None, b'{"count":1}', b'{"count":1}', b'{"count":2}']
    first, again, repair, repair_again, second = (prepare(model, each).headers["Idempotency-Key"] for each in repairs)
    assert first == again == "task-1"
    assert repair == repair_again
    assert len({first, repair, second}) == 3
    assert "Idempotency-Key" not in model.probe().headers


def test_a_probe_is_tiny_and_takes_the_models_route():
    body = (
        provider(max_tokens=9000, params={"provider": {"only": ["a"]}, "thinking": {"budget_tokens": 2000}})
        .probe()
        .body
    )
    assert b'"max_tokens":16' in body
    assert b'"only"' in body
    assert b"thinking" not in body


def test_a_key_from_the_environment(monkeypatch):
    monkeypatch.setenv("OUR_KEY", "from-env")
    prepared = prepare(provider(api_key=None, api_key_env="OUR_KEY"))
    assert prepared.headers["authorization"] == "Bearer from-env"
    assert "from-env" not in repr(prepared)


def test_a_rotated_key_file_is_picked_up(tmp_path, monkeypatch):
    (file := tmp_path / "key").write_text("first\n")
    model = provider(api_key=None, api_key_file=file)
    file.write_text("second\n")
    monkeypatch.setattr(keys, "REREAD_SECONDS", 3600)
    assert model.probe().headers["authorization"] == "Bearer first"
    monkeypatch.setattr(keys, "REREAD_SECONDS", 0)
    assert model.probe().headers["authorization"] == "Bearer second"
    file.unlink()
    assert read(model, error(message="Not second"), 401).answer.message == "HTTP 401: Not [key]"


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"api_key": None, "api_key_env": "NO_SUCH_KEY"}, "api_key_env"),
        ({"api_key": None, "api_key_file": "no-such-file"}, "api_key_file"),
        ({"params": {"stream": True}}, "params"),
        ({"provider": "anthropic", "params": {"tools": [1]}}, "params"),
        ({"provider": "azure", "base_url": "http://127.0.0.1/openai/deployments/d"}, "base_url"),
    ],
)
def test_a_wrong_setting_is_named(settings, named):
    with pytest.raises(SettingError, match=f"^models.main.{named}: "):
        provider(**settings)


@pytest.mark.parametrize("settings", [{"api_key_env": "A"}, {"input_price": 1}, {"cached_input_price": 1}])
def test_settings_that_do_not_go_together(settings):
    with pytest.raises(ValidationError, match=next(iter(settings))):
        provider(**settings)
