import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.timeout(300)
def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(deploy, tmp_path):
    # With no worker, nothing is sent to the URLs that it makes up.
    spool = deploy("api")
    for _ in range(3):
        spool.api.submit()
    # It must not wait out long polls or calls under /v1, or revoke the key that it uses.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.wait" = 0\n"header.Prefer" = "wait=0"\n')
    spool.sql(
        """
        CREATE FUNCTION spare() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN OLD; END $$;
        CREATE TRIGGER spare BEFORE UPDATE ON api_keys FOR EACH ROW WHEN (OLD.from_settings) EXECUTE FUNCTION spare();
        CREATE FUNCTION give_up() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN NEW.status = 'cancelled'; NEW.finished_at = now(); RETURN NEW; END $$;
        CREATE TRIGGER give_up BEFORE INSERT ON tasks FOR EACH ROW WHEN (NEW.dismiss_failure) EXECUTE FUNCTION give_up()
        """
    )
    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{spool.roles[0].url}/openapi.json"),
            *("--header", f"Authorization: Bearer {spool.admin_key}"),
            *(
                "--checks",
                "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance",
            ),
            *("--phases", "examples,fuzzing", "--max-examples", "10", "--seed", "1", "--no-color"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:]
    assert spool.count("tasks") > 3 and spool.count("tenants") > 2
    assert spool.logs("api", "a request failed") == []
