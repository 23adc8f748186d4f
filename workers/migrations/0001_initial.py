import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models

import tenants.base
import tenants.constraints
import tenants.encryption


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Agent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slug", models.SlugField(db_index=False, max_length=64)),
                ("label", models.CharField(blank=True, max_length=200)),
                ("instructions", models.TextField(blank=True)),
                (
                    "model",
                    models.CharField(
                        blank=True, help_text="Empty: the tenant's default.", max_length=300
                    ),
                ),
                ("temperature", models.FloatField(blank=True, null=True)),
                ("max_tokens", models.PositiveIntegerField(blank=True, null=True)),
                (
                    "code",
                    models.CharField(
                        blank=True, help_text="An installed Python agent.", max_length=200
                    ),
                ),
                ("dataset", models.CharField(blank=True, max_length=64)),
                ("state", models.JSONField(blank=True, default=dict)),
                (
                    "memory",
                    models.JSONField(
                        blank=True, default=dict, help_text="Only the settings given."
                    ),
                ),
                ("tools", models.JSONField(blank=True, default=list)),
                (
                    "updated_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False
                    ),
                ),
                (
                    "tenant",
                    tenants.base.TenantLink(
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="tenants.tenant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Conversation",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=tenants.base.new_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "channel",
                    models.CharField(
                        default="api", help_text="Where it began, such as `widget:7`."
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "agent",
                    tenants.base.Link(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="conversations",
                        to="workers.agent",
                    ),
                ),
                (
                    "tenant",
                    tenants.base.TenantLink(
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="tenants.tenant",
                    ),
                ),
                (
                    "visitor",
                    tenants.base.Link(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="conversations",
                        to="tenants.visitor",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="DailyUsage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                (
                    "agent",
                    models.CharField(help_text="A name, not a link: usage outlives the agent."),
                ),
                ("shard", models.SmallIntegerField(default=0)),
                ("turns", models.BigIntegerField(default=0)),
                ("failed_turns", models.BigIntegerField(default=0)),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("estimated_tokens", models.BigIntegerField(default=0)),
                (
                    "tenant",
                    tenants.base.TenantLink(
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "daily usage",
            },
        ),
        migrations.CreateModel(
            name="Erasure",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tenant_id", models.BigIntegerField()),
                ("whole_tenant", models.BooleanField(default=False)),
                (
                    "turn_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.UUIDField(),
                        default=list,
                        help_text="Those with a stream.",
                        size=None,
                    ),
                ),
                (
                    "quiet_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(),
                        help_text="When the last of the erased turns must have stopped running.",
                    ),
                ),
            ],
            options={
                "constraints": [
                    tenants.constraints.RowSecurity(
                        column="tenant_id", name="workers_erasure_isolation"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("turn_id", models.UUIDField()),
                ("role", models.CharField(choices=[("user", "user"), ("assistant", "assistant")])),
                ("content", models.TextField()),
                (
                    "internal",
                    models.BooleanField(db_default=False, help_text="Its turn saw internal notes."),
                ),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "conversation",
                    tenants.base.Link(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="workers.conversation",
                    ),
                ),
                (
                    "tenant",
                    tenants.base.TenantLink(
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="tenants.tenant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slug", models.SlugField(db_index=False, max_length=64)),
                ("message", models.TextField()),
                ("cron", models.CharField(help_text="Such as `30 2 * * MON-FRI`.", max_length=200)),
                (
                    "timezone",
                    models.CharField(
                        default="UTC", help_text="Such as `Europe/Berlin`.", max_length=64
                    ),
                ),
                ("enabled", models.BooleanField(default=True)),
                ("next_run_at", models.DateTimeField(editable=False, null=True)),
                ("last_run_at", models.DateTimeField(editable=False, null=True)),
                ("last_turn_id", models.UUIDField(editable=False, null=True)),
                (
                    "error",
                    models.TextField(
                        blank=True, editable=False, help_text="Why a due run is not queued."
                    ),
                ),
                (
                    "agent",
                    tenants.base.Link(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="schedules",
                        to="workers.agent",
                    ),
                ),
                (
                    "tenant",
                    tenants.base.TenantLink(
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="tenants.tenant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Turn",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=tenants.base.new_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("lane", models.CharField(choices=[("widget", "Widget"), ("jobs", "Jobs")])),
                ("message", models.TextField()),
                (
                    "options",
                    models.JSONField(db_default={}, help_text="See `workers.submit.TurnOptions`."),
                ),
                ("run_at", models.DateTimeField(null=True)),
                ("idempotency_key", models.CharField(null=True)),
                ("request_digest", models.CharField(db_default="")),
                (
                    "parent_id",
                    models.UUIDField(help_text="The turn that queued this one.", null=True),
                ),
                ("depth", models.SmallIntegerField(db_default=0)),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            ("scheduled", "Scheduled"),
                            ("waiting", "Waiting"),
                            ("ready", "Ready"),
                            ("resting", "Resting"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ]
                    ),
                ),
                ("position", models.BigIntegerField(help_text="The order of arrival.")),
                (
                    "due_at",
                    models.DateTimeField(
                        help_text="When it wakes, or when its lease runs out.", null=True
                    ),
                ),
                ("deadline", models.DateTimeField(null=True)),
                (
                    "attempt",
                    models.IntegerField(
                        db_default=0, help_text="The fence: goes up with every claim."
                    ),
                ),
                (
                    "rests",
                    models.IntegerField(
                        db_default=0, help_text="Claims that ended in a wait, not a fault."
                    ),
                ),
                (
                    "losses",
                    models.SmallIntegerField(
                        db_default=0, help_text="Workers lost since it was queued."
                    ),
                ),
                (
                    "pinned_state",
                    models.JSONField(help_text="What it saw, if since overwritten.", null=True),
                ),
                ("reply", models.TextField(null=True)),
                ("output", models.JSONField(null=True)),
                ("error", models.TextField(null=True)),
                ("changes", models.JSONField(db_default=[])),
                ("sources", models.JSONField(db_default=[])),
                (
                    "extras",
                    models.JSONField(db_default={}, help_text="What features add for a front end."),
                ),
                ("input_tokens", models.BigIntegerField(db_default=0)),
                ("output_tokens", models.BigIntegerField(db_default=0)),
                ("usage_estimated", models.BooleanField(db_default=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    tenants.base.Link(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="turns",
                        to="workers.agent",
                    ),
                ),
                (
                    "conversation",
                    tenants.base.Link(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="turns",
                        to="workers.conversation",
                    ),
                ),
                (
                    "tenant",
                    tenants.base.TenantLink(
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="tenants.tenant",
                    ),
                ),
                (
                    "visitor",
                    tenants.base.Link(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="turns",
                        to="tenants.visitor",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="JournalPage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("attempt", models.IntegerField()),
                ("number", models.IntegerField()),
                ("entries", models.TextField()),
                (
                    "tenant",
                    tenants.base.TenantLink(
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="tenants.tenant",
                    ),
                ),
                (
                    "turn",
                    tenants.base.Link(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="journal",
                        to="workers.turn",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.IntegerField()),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("rested", "Rested"),
                            ("lost", "Lost"),
                        ]
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("trace", models.JSONField(default=list, help_text="See `turnkeep.agents.trace`.")),
                (
                    "changes",
                    models.JSONField(
                        default=list, help_text="What a failed attempt would have changed."
                    ),
                ),
                (
                    "ended_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "tenant",
                    tenants.base.TenantLink(
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="tenants.tenant",
                    ),
                ),
                (
                    "turn",
                    tenants.base.Link(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attempt_log",
                        to="workers.turn",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slug", models.SlugField(db_index=False, max_length=64)),
                ("url", models.CharField(max_length=2000, verbose_name="URL")),
                (
                    "events",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(
                            choices=[
                                ("turn.succeeded", "Turn Succeeded"),
                                ("turn.failed", "Turn Failed"),
                                ("dataset.completed", "Dataset Completed"),
                                ("dataset.expired", "Dataset Expired"),
                                ("budget.exhausted", "Budget Exhausted"),
                            ]
                        ),
                        size=None,
                    ),
                ),
                ("secret", tenants.encryption.EncryptedTextField(editable=False)),
                (
                    "previous_secret",
                    tenants.encryption.EncryptedTextField(blank=True, editable=False),
                ),
                ("rotated_at", models.DateTimeField(editable=False, null=True)),
                (
                    "leased_until",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(),
                        editable=False,
                        help_text="Until then, one sender has it to itself.",
                    ),
                ),
                (
                    "tenant",
                    tenants.base.TenantLink(
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="tenants.tenant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=tenants.base.new_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "event",
                    models.CharField(
                        choices=[
                            ("turn.succeeded", "Turn Succeeded"),
                            ("turn.failed", "Turn Failed"),
                            ("dataset.completed", "Dataset Completed"),
                            ("dataset.expired", "Dataset Expired"),
                            ("budget.exhausted", "Budget Exhausted"),
                        ]
                    ),
                ),
                ("data", models.JSONField()),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("delivered", "Delivered"),
                            ("failed", "Failed"),
                        ],
                        default="pending",
                    ),
                ),
                (
                    "queued_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(),
                        help_text="A redelivery moves it.",
                    ),
                ),
                (
                    "next_attempt_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), null=True
                    ),
                ),
                ("failures", models.SmallIntegerField(default=0, help_text="Since it was queued.")),
                (
                    "attempts",
                    models.JSONField(
                        default=list,
                        help_text="The latest, oldest first: `at`, `status_code`, `error`, `seconds`.",
                    ),
                ),
                (
                    "tenant",
                    tenants.base.TenantLink(
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="tenants.tenant",
                    ),
                ),
                (
                    "visitor",
                    tenants.base.Link(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tenants.visitor",
                    ),
                ),
                (
                    "webhook",
                    tenants.base.Link(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="workers.webhook",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
            },
        ),
        migrations.CreateModel(
            name="Widget",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "key",
                    models.CharField(
                        editable=False, help_text="Public: it is in the page.", unique=True
                    ),
                ),
                (
                    "identity_secret",
                    tenants.encryption.EncryptedTextField(
                        editable=False, help_text="Signs the site's JWTs."
                    ),
                ),
                ("enabled", models.BooleanField(default=True)),
                (
                    "origins",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(), blank=True, default=list, size=None
                    ),
                ),
                (
                    "is_demo",
                    models.BooleanField(
                        default=False,
                        editable=False,
                        help_text="Also runs on this server's own pages.",
                    ),
                ),
                (
                    "messages_per_minute",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="From all visitors. Empty: the installation's default.",
                        null=True,
                    ),
                ),
                (
                    "title",
                    models.CharField(
                        blank=True, help_text="Empty: the agent's label.", max_length=80
                    ),
                ),
                ("greeting", models.TextField(blank=True)),
                (
                    "suggestions",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(), blank=True, default=list, size=None
                    ),
                ),
                ("color", models.CharField(default="#2456d6", max_length=7)),
                (
                    "position",
                    models.CharField(
                        choices=[("right", "Right"), ("left", "Left")], default="right"
                    ),
                ),
                (
                    "theme",
                    models.CharField(
                        choices=[
                            ("auto", "As the visitor's device"),
                            ("light", "Light"),
                            ("dark", "Dark"),
                        ],
                        default="auto",
                    ),
                ),
                (
                    "language",
                    models.CharField(default="en", help_text="That of the labels.", max_length=35),
                ),
                (
                    "labels",
                    models.JSONField(
                        blank=True, default=dict, help_text="Only those that are changed."
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False
                    ),
                ),
                (
                    "agent",
                    tenants.base.Link(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="widgets",
                        to="workers.agent",
                    ),
                ),
                (
                    "tenant",
                    tenants.base.TenantLink(
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=models.UniqueConstraint(fields=("tenant", "slug"), name="agent_slug"),
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="workers_agent_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=tenants.constraints.SameTenant(
                column="tenant_id",
                name="workers_agent_tenant_fk",
                on_delete="CASCADE",
                target="tenants_tenant",
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(fields=["tenant", "created_at"], name="conversation_age"),
        ),
        migrations.AddConstraint(
            model_name="conversation",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="workers_conversation_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="conversation",
            constraint=tenants.constraints.SameTenant(
                column="agent_id",
                name="workers_conversation_agent_fk",
                on_delete="CASCADE",
                target="workers_agent",
            ),
        ),
        migrations.AddConstraint(
            model_name="conversation",
            constraint=tenants.constraints.SameTenant(
                column="visitor_id",
                name="workers_conversation_visitor_fk",
                on_delete="CASCADE",
                target="tenants_visitor",
            ),
        ),
        migrations.AddConstraint(
            model_name="dailyusage",
            constraint=models.UniqueConstraint(
                fields=("tenant", "day", "agent", "shard"), name="usage_row"
            ),
        ),
        migrations.AddConstraint(
            model_name="dailyusage",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="workers_dailyusage_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="dailyusage",
            constraint=tenants.constraints.SameTenant(
                column="tenant_id",
                name="workers_dailyusage_tenant_fk",
                on_delete="CASCADE",
                target="tenants_tenant",
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(fields=["conversation", "id"], name="message_order"),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="workers_message_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=tenants.constraints.SameTenant(
                column="conversation_id",
                name="workers_message_conversation_fk",
                on_delete="CASCADE",
                target="workers_conversation",
            ),
        ),
        migrations.AddIndex(
            model_name="schedule",
            index=models.Index(fields=["next_run_at"], name="schedule_due"),
        ),
        migrations.AddConstraint(
            model_name="schedule",
            constraint=models.UniqueConstraint(fields=("tenant", "slug"), name="schedule_slug"),
        ),
        migrations.AddConstraint(
            model_name="schedule",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="workers_schedule_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="schedule",
            constraint=tenants.constraints.SameTenant(
                column="agent_id",
                name="workers_schedule_agent_fk",
                on_delete="CASCADE",
                target="workers_agent",
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("stage", "ready")),
                fields=["lane", "tenant", "position"],
                name="turn_ready",
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("stage", "waiting")),
                fields=["visitor", "lane", "position"],
                name="turn_waiting",
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(
                    ("stage__in", ["scheduled", "waiting", "ready", "resting", "running"])
                ),
                fields=["tenant", "stage", "lane"],
                name="turn_open",
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="turn_due"
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(fields=["tenant", "id"], name="turn_by_tenant"),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("stage__in", ["failed", "cancelled"])),
                fields=["tenant", "id"],
                name="turn_unsuccessful",
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(fields=["agent", "id"], name="turn_by_agent"),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(fields=["visitor", "id"], name="turn_by_visitor"),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.UniqueConstraint(
                condition=models.Q(("stage__in", ["ready", "resting", "running"])),
                fields=("visitor",),
                name="one_live_turn",
            ),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key__isnull", False)),
                fields=("tenant", "idempotency_key"),
                name="turn_idempotency",
            ),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="workers_turn_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=tenants.constraints.SameTenant(
                column="agent_id",
                name="workers_turn_agent_fk",
                on_delete="CASCADE",
                target="workers_agent",
            ),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=tenants.constraints.SameTenant(
                column="visitor_id",
                name="workers_turn_visitor_fk",
                on_delete="CASCADE",
                target="tenants_visitor",
            ),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=tenants.constraints.SameTenant(
                column="conversation_id",
                name="workers_turn_conversation_fk",
                on_delete="CASCADE",
                target="workers_conversation",
            ),
        ),
        migrations.AddConstraint(
            model_name="journalpage",
            constraint=models.UniqueConstraint(
                fields=("turn", "attempt", "number"), name="journal_order"
            ),
        ),
        migrations.AddConstraint(
            model_name="journalpage",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="workers_journalpage_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="journalpage",
            constraint=tenants.constraints.SameTenant(
                column="turn_id",
                name="workers_journalpage_turn_fk",
                on_delete="CASCADE",
                target="workers_turn",
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(fields=["tenant", "ended_at"], name="attempt_age"),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="workers_attempt_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=tenants.constraints.SameTenant(
                column="turn_id",
                name="workers_attempt_turn_fk",
                on_delete="CASCADE",
                target="workers_turn",
            ),
        ),
        migrations.AddConstraint(
            model_name="webhook",
            constraint=models.UniqueConstraint(fields=("tenant", "slug"), name="webhook_slug"),
        ),
        migrations.AddConstraint(
            model_name="webhook",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="workers_webhook_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="webhook",
            constraint=tenants.constraints.SameTenant(
                column="tenant_id",
                name="workers_webhook_tenant_fk",
                on_delete="CASCADE",
                target="tenants_tenant",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["webhook", "id"], name="delivery_log"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("next_attempt_at__isnull", False)),
                fields=["webhook", "next_attempt_at"],
                name="delivery_due",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["queued_at"], name="delivery_age"),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="workers_delivery_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=tenants.constraints.SameTenant(
                column="webhook_id",
                name="workers_delivery_webhook_fk",
                on_delete="CASCADE",
                target="workers_webhook",
            ),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=tenants.constraints.SameTenant(
                column="visitor_id",
                name="workers_delivery_visitor_fk",
                on_delete="CASCADE",
                target="tenants_visitor",
            ),
        ),
        migrations.AddConstraint(
            model_name="widget",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="workers_widget_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="widget",
            constraint=tenants.constraints.SameTenant(
                column="agent_id",
                name="workers_widget_agent_fk",
                on_delete="CASCADE",
                target="workers_agent",
            ),
        ),
    ]
