"""`llmspool keys`"""

from typing import Annotated, Any

import typer

from cli.output import AsJson, print_json, print_table

KeyId = Annotated[str, typer.Argument(metavar="ID")]
Overlap = Annotated[int, typer.Option(help="How long the old one goes on working.")]
DAY = 86_400

app = typer.Typer(help="Issue, rotate and revoke keys. Needs an admin key.", no_args_is_help=True)


@app.command("list")
def list_keys(tenant: str | None = None, as_json: AsJson = False) -> None:
    """List keys. The keys themselves are not stored."""
    from cli.client import Client

    answer = Client(admin=True).get("/admin/keys", tenant=tenant)
    if as_json:
        print_json(answer)
    else:
        rows = [(key["id"], key["tenant"] or "(admin)", key["label"], _state(key)) for key in answer["data"]]
        print_table(("ID", "TENANT", "LABEL", "STATE"), rows)


@app.command()
def create(
    tenant: str | None = None,
    admin: Annotated[bool, typer.Option("--admin", help="An admin key, in place of a tenant's.")] = False,
    label: str | None = None,
    as_json: AsJson = False,
) -> None:
    """Issue a key and print it, this once."""
    from cli.client import Client

    _show_issued(Client(admin=True).post("/admin/keys", tenant=tenant, admin=admin, label=label), as_json)


@app.command()
def rotate(key_id: KeyId, overlap_seconds: Overlap = DAY, as_json: AsJson = False) -> None:
    """Issue a key's successor and print it, this once."""
    from cli.client import Client, path_of

    path = f"{path_of('admin', 'keys', key_id, 'rotate')}?overlap_seconds={overlap_seconds}"
    _show_issued(Client(admin=True).post(path), as_json)


@app.command()
def revoke(key_id: KeyId, as_json: AsJson = False) -> None:
    """Revoke a key, for good."""
    from cli.client import Client, path_of

    key = Client(admin=True).delete(path_of("admin", "keys", key_id))
    print_json(key) if as_json else print(f"Revoked {key['id']}.")


def _state(key: dict[str, Any]) -> str:
    if not key["active"]:
        return "revoked"
    return f"expires {key['expires_at'][:19]}Z" if key["expires_at"] else "active"


def _show_issued(key: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(key)
    else:
        typer.echo(f"Key {key['id']}, which cannot be shown again:", err=True)
        print(key["key"])
