import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models

import tenants.base
import tenants.constraints


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="InstallationEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("actor", models.CharField()),
                ("action", models.CharField()),
                (
                    "kind",
                    models.CharField(help_text="The object's model, such as `workers.agent`."),
                ),
                ("object_id", models.CharField(blank=True)),
                ("label", models.CharField(blank=True)),
                ("detail", models.CharField(blank=True)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
            ],
            options={
                "verbose_name_plural": "installation log",
            },
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("actor", models.CharField()),
                ("action", models.CharField()),
                (
                    "kind",
                    models.CharField(help_text="The object's model, such as `workers.agent`."),
                ),
                ("object_id", models.CharField(blank=True)),
                ("label", models.CharField(blank=True)),
                ("detail", models.CharField(blank=True)),
                (
                    "created_at",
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
                    "visitor",
                    tenants.base.Link(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tenants.visitor",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "audit log",
                "indexes": [
                    models.Index(fields=["tenant", "id"], name="audit_of_tenant"),
                    models.Index(fields=["kind", "object_id"], name="audit_of_object"),
                ],
                "constraints": [
                    tenants.constraints.RowSecurity(
                        column="tenant_id", name="console_auditentry_isolation"
                    ),
                    tenants.constraints.SameTenant(
                        column="tenant_id",
                        name="console_auditentry_tenant_fk",
                        on_delete="CASCADE",
                        target="tenants_tenant",
                    ),
                    tenants.constraints.SameTenant(
                        column="visitor_id",
                        name="console_auditentry_visitor_fk",
                        on_delete="CASCADE",
                        target="tenants_visitor",
                    ),
                ],
            },
        ),
    ]
