"""A small real model behind Ollama's OpenAI-compatible API."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

from cli.stack.installs import conda_prefix, installed
from cli.stack.ports import HOST, answers_ok, free_port, kept_port
from cli.stack.process import Process

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "model.safetensors"]
NAME = "smollm2-135m"
PARALLEL_CALLS = 4


class LocalModel:
    name = NAME

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir.absolute()
        self.port = kept_port(self._data_dir, "model")
        self.process = Process("model", [], self._data_dir)

    @property
    def base_url(self) -> str:
        return f"http://{HOST}:{self.port}/v1"

    def start(self) -> None:
        ollama = conda_prefix("ollama", "Ollama", "ollama * cpu*") / "bin" / "ollama"
        store = installed(NAME, f"the model {REPOSITORY} (270 MB)", partial(_import_model, ollama))
        self.process.command = [ollama, "serve"]
        self.process.env = _environment(self.port, store, home=self._data_dir / "model")
        self.process.start()
        self.process.wait_until(partial(answers_ok, self.port, f"/v1/models/{NAME}"))

    def stop(self) -> None:
        self.process.stop(timeout=10)


def _environment(port: int, store: Path, home: Path) -> dict[str, str]:
    return {
        "HOME": str(home),  # keeps clear of the user's own ~/.ollama
        "OLLAMA_HOST": f"{HOST}:{port}",
        "OLLAMA_MODELS": str(store / "models"),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",  # several servers may share the store
        "OLLAMA_NUM_PARALLEL": str(PARALLEL_CALLS),
    }


def _import_model(ollama: Path, store: Path) -> None:
    from huggingface_hub import hf_hub_download

    with tempfile.TemporaryDirectory(dir=store) as scratch:
        weights = Path(scratch, "weights")
        for file in FILES:
            hf_hub_download(REPOSITORY, file, local_dir=weights)
        shutil.copy(Path(__file__).with_name("Modelfile"), weights)
        port = free_port()
        env = _environment(port, store, home=Path(scratch))
        server = Process("ollama", [ollama, "serve"], store, env)
        try:
            server.start()
            server.wait_until(partial(answers_ok, port, "/"))
            Process("import", [ollama, "create", NAME], store, env, cwd=weights).run()
        finally:
            server.stop()
    _drop_unused_blobs(store / "models")


def _drop_unused_blobs(models: Path) -> None:
    """The import keeps the original weights beside the converted ones."""
    manifests = "".join(path.read_text() for path in (models / "manifests").rglob("latest"))
    for blob in (models / "blobs").iterdir():
        if blob.name.removeprefix("sha256-") not in manifests:
            blob.unlink()
