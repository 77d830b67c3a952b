"""A real S3 server: SeaweedFS."""

import json

import httpx
from obstore.store import S3Store

from cli.stack.installs import conda_prefix
from cli.stack.ports import HOST, free_port
from cli.stack.process import Process

KEY, SECRET = "tests", "secret-of-the-tests"


class Seaweed(Process):
    def __init__(self, data_dir):
        ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
        self._filer = f"http://{HOST}:{ports['filer']}"
        self.options = {"endpoint": f"http://{HOST}:{ports['s3']}", "access_key_id": KEY, "secret_access_key": SECRET}
        (folder := data_dir / "seaweed").mkdir()
        identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *(conda_prefix("seaweedfs", "SeaweedFS", "seaweedfs") / "bin/weed", "server", "-s3", "-dir=."),
            *(f"-ip={HOST}", f"-ip.bind={HOST}", "-s3.config=s3.json", "-master.volumeSizeLimitMB=64"),
            *(f"-{name}.port={port}" for name, port in ports.items()),
            *(f"-{name}.port.grpc={free_port()}" for name in ports),
            *("-s3.port.iceberg=0", "-volume.max=30", "-volume.minFreeSpace=0", "-master.telemetry=false"),
        ]
        super().__init__("seaweed", command, data_dir, cwd=folder)

    def bucket(self, name):
        return S3Store(name, config=self.options, client_options={"allow_http": True}, retry_config={"max_retries": 0})

    def create_bucket(self, name):
        def usable():
            try:
                httpx.post(f"{self._filer}/buckets/{name}/", trust_env=False)
                self.bucket(name).put("probe", b"x" * 100_000)
                self.bucket(name).delete("probe")
            except Exception:
                return False
            return True

        self.wait_until(usable)
        return self.bucket(name)

    def stop(self):
        self.kill()
