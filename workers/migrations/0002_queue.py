from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("workers", "0001_initial")]

    operations = [
        migrations.RunSQL(
            "CREATE SEQUENCE workers_turn_position OWNED BY workers_turn.position",
            "DROP SEQUENCE workers_turn_position",
        ),
        # By default a table waits for a fifth of its rows to die, however many turns have ended,
        # while every claim has to step over the dead ones.
        migrations.RunSQL(
            "ALTER TABLE workers_turn SET (autovacuum_vacuum_scale_factor = 0.002,"
            " autovacuum_vacuum_threshold = 5000, vacuum_index_cleanup = on)",
            "ALTER TABLE workers_turn RESET (autovacuum_vacuum_scale_factor,"
            " autovacuum_vacuum_threshold, vacuum_index_cleanup)",
        ),
    ]
