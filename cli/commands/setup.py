"""`llmspool migrate` and `llmspool topics`"""

from typing import Annotated

import typer

from cli.output import print_json, print_table


def migrate(
    topics: Annotated[bool, typer.Option(help="Also create the Kafka topics.")] = True,
    sources: Annotated[bool, typer.Option("--sources", help="Also create the pipelines' source topics.")] = False,
) -> None:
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
        created = create_topics(settings, sources=sources)
        typer.echo(f"Created topics: {', '.join(created)}" if created else "All topics exist.")


def topics(
    check: Annotated[bool, typer.Option("--check", help="Ask Kafka, and exit with 1 if anything is missing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print the Kafka topics, groups and ACLs that these settings need."""
    from llmspool.kafka.provisioning import BEST_REPLICATION, topic_config
    from llmspool.kafka.rights import find_missing, needs
    from llmspool.kafka.topics import Topics
    from llmspool.settings import load_settings
    from llmspool.telemetry import log

    settings = load_settings(database_url=None)
    settings.require("models")  # They decide the topics.
    log.configure(settings.log_level)
    if check:
        missing, spare = find_missing(settings), find_missing(settings, optional=True)
        if as_json:
            print_json({"missing": missing, "missing_optional": spare})
        else:
            lines = [*missing, *(f"{line} (needed only to submit by Kafka)" for line in spare)]
            typer.echo("\n".join(lines) or "Every topic exists, and every right is granted.")
        raise typer.Exit(1 if missing else 0)

    wanted = needs(Topics(settings))
    replication = settings.topic_replication or BEST_REPLICATION
    partitions, config = settings.topic_partitions, topic_config(settings, replication)
    if as_json:
        layout = {"partitions": partitions, "replication": replication, "config": config}
        print_json({"needs": [need._asdict() for need in wanted], "topic_layout": layout})
        return
    rows = [
        (need.resource, need.name, ", ".join(need.operations), need.purpose + " (optional)" * need.optional)
        for need in wanted
    ]
    print_table(("RESOURCE", "NAME", "ALLOW", "FOR"), rows)
    options = ", ".join(f"{name}={value}" for name, value in config.items())
    typer.echo(f"\nSuggested for each topic: {partitions} partitions, {replication} replicas, {options}.")
