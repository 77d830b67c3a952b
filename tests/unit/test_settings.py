import os

import pytest

from llmspool.kafka.topics import Topics
from llmspool.settings import SettingError, load_settings
from llmspool.settings.fields import UNPREFIXED

CONFIG = '[models.fast]\nbase_url = "http://127.0.0.1:1/v1"\nname = "fast-1"\n'


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in os.environ:
        if name.startswith("LLMSPOOL_") or name.lower() in UNPREFIXED:
            monkeypatch.delenv(name)


def test_the_prefixed_name_wins_wherever_it_is_set(monkeypatch, tmp_path):
    monkeypatch.setenv("DATABASE_URL", "mysql://another-program")
    (tmp_path / ".env").write_text("LLMSPOOL_DATABASE_URL=postgres://ours\nOTHER=1\nKAFKA_BOOTSTRAP_SERVERS=k:1\n")
    settings = load_settings()
    assert (settings.database_url.get_secret_value(), settings.kafka_bootstrap_servers) == ("postgres://ours", "k:1")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_variables_win_over_the_file_however_both_were_saved(tmp_path, encoding):
    (tmp_path / "c.toml").write_text(f"concurrency = 5\nmax_attempts = 2\n{CONFIG}", encoding, newline="\r\n")
    lines = "LLMSPOOL_CONFIG=c.toml\nLLMSPOOL_CONCURRENCY=7\nLLMSPOOL_KAFKA__SASL_USERNAME=me\n"
    (tmp_path / ".env").write_text(lines, encoding, newline="\r\n")
    settings = load_settings()
    assert (settings.concurrency, settings.max_attempts, settings.kafka) == (7, 2, {"sasl_username": "me"})
    assert settings.default_model == "fast"


def test_the_default_model_has_the_plain_topic():
    model = {"base_url": "http://127.0.0.1:1", "name": "x"}
    topics = Topics(load_settings(models={"a": model, "b": model}, default_model="b"))
    assert [queue.topic for queue in topics.task_queues] == [
        "llm.jobs.default.a",
        "llm.jobs",
        "llm.jobs.batch.a",
        "llm.jobs.batch.b",
    ]
    assert load_settings(models={"a": model, "b": model}).default_model is None


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("DATABASE_URL", "mysql://user:hunter2@db", "DATABASE_URL"),
        ("LLMSPOOL_API_KEY", "hunter2", "LLMSPOOL_API_KEY"),
        ("LLMSPOOL_WEBHOOK_SECRET", "whsec_hunter2", "LLMSPOOL_WEBHOOK_SECRET"),
        ("LLMSPOOL_WEBHOOK_ALLOW", "10.0.0.0/99", "LLMSPOOL_WEBHOOK_ALLOW"),
        ("LLMSPOOL_DEFAULT_MODEL", "nope", "LLMSPOOL_DEFAULT_MODEL"),
        ("LLMSPOOL_CONFIG", "missing.toml", "LLMSPOOL_CONFIG"),
        ("MODEL_BASE_URL", "localhost:8000", "MODEL_BASE_URL"),
        ("MODEL_BASE_URL", "http://localhost:8000", "MODEL_NAME"),
        ("MODEL_API_KEY", "hunter2\n", "MODEL_API_KEY"),
    ],
)
def test_a_bad_variable_is_named_and_no_secret_is_quoted(monkeypatch, name, value, named):
    monkeypatch.setenv(name, value)
    with pytest.raises(SettingError, match=named) as refusal:
        load_settings()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("config", "named"),
    [("concurency = 1", "concurency"), (f"{CONFIG}max_token = 1", "models.fast.max_token"), ("[models", "line 1|end")],
)
def test_a_bad_file_is_explained(monkeypatch, tmp_path, config, named):
    (tmp_path / "c.toml").write_text(config)
    monkeypatch.setenv("LLMSPOOL_CONFIG", "c.toml")
    with pytest.raises(SettingError, match=named):
        load_settings()
