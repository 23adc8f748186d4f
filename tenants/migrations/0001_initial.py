import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.db import migrations, models

import tenants.base
import tenants.constraints
import tenants.encryption


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Tenant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slug", models.SlugField(max_length=64, unique=True)),
                ("name", models.CharField(blank=True, max_length=200)),
                (
                    "default_model",
                    models.CharField(
                        default="offline",
                        help_text="For agents that name no model.",
                        max_length=300,
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False
                    ),
                ),
                (
                    "paused",
                    models.BooleanField(default=False, help_text="Jobs wait and widgets decline."),
                ),
                (
                    "max_running_turns",
                    models.PositiveBigIntegerField(
                        blank=True,
                        help_text="Per lane. Empty: the installation's default.",
                        null=True,
                    ),
                ),
                (
                    "max_waiting_turns",
                    models.PositiveBigIntegerField(
                        blank=True, help_text="Empty: the installation's default.", null=True
                    ),
                ),
                (
                    "daily_token_budget",
                    models.PositiveBigIntegerField(
                        blank=True, help_text="Per UTC day. Empty: no limit.", null=True
                    ),
                ),
                (
                    "monthly_token_budget",
                    models.PositiveBigIntegerField(
                        blank=True, help_text="Per UTC month. Empty: no limit.", null=True
                    ),
                ),
                (
                    "storage_quota_bytes",
                    models.PositiveBigIntegerField(
                        blank=True, help_text="Empty: no limit.", null=True
                    ),
                ),
                ("budget_spent_until", models.DateTimeField(editable=False, null=True)),
                (
                    "keep_turn_details_days",
                    models.PositiveBigIntegerField(
                        blank=True, help_text="Prompts, steps and changes. Empty: keep.", null=True
                    ),
                ),
                (
                    "keep_conversations_days",
                    models.PositiveBigIntegerField(
                        blank=True,
                        help_text="Counted from the last message. Empty: keep.",
                        null=True,
                    ),
                ),
                (
                    "keep_anonymous_visitors_days",
                    models.PositiveBigIntegerField(
                        blank=True, help_text="Counted from the last visit. Empty: keep.", null=True
                    ),
                ),
            ],
            options={
                "base_manager_name": "objects",
                "constraints": [
                    tenants.constraints.RowSecurity(column="id", name="tenants_tenant_isolation")
                ],
            },
        ),
        migrations.CreateModel(
            name="Provider",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slug", models.SlugField(db_index=False, max_length=64)),
                (
                    "kind",
                    models.CharField(
                        choices=[("openai", "OpenAI-compatible"), ("anthropic", "Anthropic")]
                    ),
                ),
                (
                    "base_url",
                    models.CharField(blank=True, max_length=2000, verbose_name="base URL"),
                ),
                (
                    "api_key",
                    tenants.encryption.EncryptedTextField(blank=True, verbose_name="API key"),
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
                "constraints": [
                    models.UniqueConstraint(fields=("tenant", "slug"), name="provider_slug"),
                    tenants.constraints.RowSecurity(
                        column="tenant_id", name="tenants_provider_isolation"
                    ),
                    tenants.constraints.SameTenant(
                        column="tenant_id",
                        name="tenants_provider_tenant_fk",
                        on_delete="CASCADE",
                        target="tenants_tenant",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[("owner", "Owner"), ("editor", "Editor"), ("viewer", "Viewer")],
                        default="viewer",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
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
                "constraints": [
                    models.UniqueConstraint(fields=("tenant", "user"), name="one_role_per_user"),
                    tenants.constraints.RowSecurity(
                        column="tenant_id", name="tenants_member_isolation"
                    ),
                    tenants.constraints.SameTenant(
                        column="tenant_id",
                        name="tenants_member_tenant_fk",
                        on_delete="CASCADE",
                        target="tenants_tenant",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="EnvVariable",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=128)),
                ("value", tenants.encryption.EncryptedTextField(blank=True)),
                (
                    "secret",
                    models.BooleanField(
                        default=True, help_text="Never shown again, and masked in turns."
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
                "constraints": [
                    models.UniqueConstraint(fields=("tenant", "name"), name="env_name"),
                    tenants.constraints.RowSecurity(
                        column="tenant_id", name="tenants_envvariable_isolation"
                    ),
                    tenants.constraints.SameTenant(
                        column="tenant_id",
                        name="tenants_envvariable_tenant_fk",
                        on_delete="CASCADE",
                        target="tenants_tenant",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=200)),
                (
                    "prefix",
                    models.CharField(
                        editable=False, help_text="Enough of the key to recognise it."
                    ),
                ),
                ("digest", models.CharField(editable=False, unique=True)),
                (
                    "created_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False
                    ),
                ),
                ("revoked_at", models.DateTimeField(editable=False, null=True)),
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
                "verbose_name": "API key",
                "constraints": [
                    tenants.constraints.RowSecurity(
                        column="tenant_id", name="tenants_apikey_isolation"
                    ),
                    tenants.constraints.SameTenant(
                        column="tenant_id",
                        name="tenants_apikey_tenant_fk",
                        on_delete="CASCADE",
                        target="tenants_tenant",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Visitor",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("user", "User"),
                            ("anonymous", "Anonymous"),
                            ("operator", "Operator"),
                            ("terminal", "Terminal"),
                            ("schedule", "Schedule"),
                        ],
                        default="user",
                    ),
                ),
                ("name", models.CharField(db_collation="C")),
                (
                    "created_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False
                    ),
                ),
                (
                    "last_seen_at",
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
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("kind", "anonymous")),
                        fields=["tenant", "created_at"],
                        name="anonymous_age",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("tenant", "kind", "name"), name="visitor_name"),
                    tenants.constraints.RowSecurity(
                        column="tenant_id", name="tenants_visitor_isolation"
                    ),
                    tenants.constraints.SameTenant(
                        column="tenant_id",
                        name="tenants_visitor_tenant_fk",
                        on_delete="CASCADE",
                        target="tenants_tenant",
                    ),
                ],
            },
        ),
    ]
