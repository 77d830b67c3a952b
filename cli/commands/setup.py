"""`llmspool migrate`"""

from typing import Annotated

import typer


def migrate(topics: Annotated[bool, typer.Option(help="Also create the Kafka topics.")] = True) -> None:
    """Bring the database up to date and create the topics. Safe to repeat."""
    from llmspool.db.migrate import migrate_database
    from llmspool.kafka.provisioning import create_topics
    from llmspool.settings import load_settings
    from llmspool.telemetry import log

    settings = load_settings()
    settings.require("database_url", *(["kafka_bootstrap_servers"] if topics else []))
    log.configure(settings.log_level)
    migrate_database(settings)
    typer.echo("The database is up to date.")
    if topics:
        created = create_topics(settings)
        typer.echo(f"Created topics: {', '.join(created)}" if created else "All topics exist.")
