"""Faults in PostgreSQL."""

import time

from cli.drill.scene import Fault, Scene

_CUT_WAITING_COMMITS = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
# A deferred trigger runs as its transaction commits, long after the outbox ids were drawn.
_DELAY_SOME_COMMITS = """
    CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF coalesce(current_setting('drill.decided', true), '') = '' THEN
            PERFORM set_config('drill.decided', 'yes', true);
            PERFORM pg_sleep(CASE WHEN random() < 0.2 THEN random() ELSE 0 END);
        END IF;
        RETURN NULL;
    END $$;
    CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON outbox INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION dawdle()
"""


def crash(scene: Scene) -> None:
    scene.arena.postgres.kill()
    scene.arena.postgres.start()


def stay_away(scene: Scene) -> None:
    lease = scene.arena.timing.lease
    outlasting = scene.submit("outlasting", 5, {"delay": lease + 8})
    scene.arena.until(
        "the calls that outlast the outage",
        lambda: scene.arena.count("tasks WHERE id = ANY (%s::uuid[]) AND attempts > 0", outlasting) == 5,
    )
    scene.arena.postgres.stop()
    scene.pause(lease + 1, lease + 4)
    scene.arena.postgres.start()


def cut_connections_mid_commit(scene: Scene) -> None:
    """Commits wait for a standby that does not exist. Cut then, each has happened but gets no reply."""
    sql = scene.arena.spool.sql
    for _ in range(3):
        sql("ALTER SYSTEM SET synchronous_standby_names = 'nobody'")
        sql("SELECT pg_reload_conf()")
        time.sleep(0.3)
        scene.arena.until("a commit to cut", lambda: sql(_CUT_WAITING_COMMITS))
        sql("ALTER SYSTEM RESET synchronous_standby_names")
        sql("SELECT pg_reload_conf()")
        scene.pause(0.5, 1)


def commit_out_of_order(scene: Scene) -> None:
    scene.arena.until("the trigger", lambda: not scene.arena.spool.sql(_DELAY_SOME_COMMITS))
    time.sleep(3)
    scene.arena.until("the trigger to go", lambda: not scene.arena.spool.sql("DROP FUNCTION dawdle CASCADE"))


FAULTS = [
    Fault("crash-postgresql", crash),
    Fault("postgresql-away", stay_away),
    Fault("cut-mid-commit", cut_connections_mid_commit, seconds=lambda timing: 5),
    Fault("out-of-order-commits", commit_out_of_order),
]
