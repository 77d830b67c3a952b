from cli.stack.up_settings import access_settings
from llmspool.settings import Settings


def test_a_generated_key_is_kept_until_the_users_own_revokes_it(tmp_path):
    def api_key(**own):
        return access_settings(Settings(**own), tmp_path)["LLMSPOOL_API_KEY"]

    generated = api_key()
    assert api_key(api_key=generated) == api_key() == generated
    assert api_key(api_key="the-users-own-key") == "the-users-own-key"
    assert api_key() not in (generated, "the-users-own-key")


def test_loopback_is_added_to_the_users_webhook_hosts(tmp_path):
    env = access_settings(Settings(webhook_allow="hooks.internal,::1"), tmp_path)
    assert env["LLMSPOOL_WEBHOOK_ALLOW"] == "hooks.internal,::1,127.0.0.0/8"
