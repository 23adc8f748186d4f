import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.datetime
import django.db.models.functions.text
import pgvector.django.vector
from django.db import migrations, models

import storage.models.search_constraints
import tenants.base
import tenants.constraints


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0001_initial"),
        ("workers", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Blob",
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
                ("sha256", models.CharField(db_collation="C")),
                ("size", models.PositiveBigIntegerField()),
                (
                    "uses",
                    models.PositiveIntegerField(
                        default=0, help_text="Files that have these bytes."
                    ),
                ),
                (
                    "uploads",
                    models.PositiveIntegerField(
                        default=0, help_text="Uploads that have not ended."
                    ),
                ),
                (
                    "upload_started_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "touched_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "condemned",
                    models.BooleanField(
                        default=False, help_text="Being deleted; never used again."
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
            name="Corpus",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("documents", models.IntegerField()),
                ("length", models.BigIntegerField()),
                ("next_position", models.IntegerField()),
                (
                    "agent",
                    tenants.base.Link(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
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
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tenants.visitor",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "corpora",
            },
        ),
        migrations.CreateModel(
            name="Dataset",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slug", models.SlugField(db_index=False, max_length=64, verbose_name="id")),
                ("label", models.CharField(max_length=200)),
                ("fields", models.JSONField()),
                ("revalidate_after_days", models.FloatField(blank=True, null=True)),
                ("retain_days", models.FloatField(blank=True, null=True)),
                (
                    "profile",
                    models.BooleanField(
                        default=False, help_text="Known to all the tenant's agents."
                    ),
                ),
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
            name="DatasetVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("open", "open"),
                            ("complete", "complete"),
                            ("expired", "expired"),
                            ("abandoned", "abandoned"),
                        ]
                    ),
                ),
                ("answers", models.JSONField(default=dict)),
                (
                    "prompts",
                    models.JSONField(
                        default=dict, help_text="By field, as they stood at completion."
                    ),
                ),
                (
                    "superseded",
                    models.BooleanField(
                        db_default=False, help_text="A later version was completed."
                    ),
                ),
                (
                    "opened_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("completed_at", models.DateTimeField(null=True)),
                ("expired_at", models.DateTimeField(null=True)),
                (
                    "dataset",
                    tenants.base.Link(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="versions",
                        to="storage.dataset",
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
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="dataset_versions",
                        to="tenants.visitor",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Entry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField()),
                (
                    "path",
                    models.GeneratedField(
                        db_persist=True,
                        expression=django.db.models.functions.text.Replace(
                            "key", models.Value("/"), models.Value("\x01")
                        ),
                        output_field=models.CharField(db_collation="C"),
                    ),
                ),
                ("value", models.TextField(help_text="JSON.")),
                (
                    "updated_at",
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
            ],
            options={
                "verbose_name_plural": "entries",
            },
        ),
        migrations.CreateModel(
            name="NameRequest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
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
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tenants.visitor",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.IntegerField(editable=False)),
                (
                    "terms",
                    models.TextField(
                        editable=False, help_text="Its distinct terms, with spaces between."
                    ),
                ),
                ("length", models.IntegerField(editable=False)),
                ("key", models.CharField(db_collation="C")),
                ("content", models.TextField()),
                (
                    "importance",
                    models.CharField(
                        choices=[("low", "low"), ("medium", "medium"), ("high", "high")],
                        default="medium",
                    ),
                ),
                (
                    "rank",
                    models.GeneratedField(
                        db_persist=True,
                        expression=models.Case(
                            models.When(importance="low", then=0),
                            models.When(importance="medium", then=1),
                            models.When(importance="high", then=2),
                        ),
                        output_field=models.IntegerField(),
                    ),
                ),
                (
                    "tags",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                ("sticky", models.BooleanField(default=False, help_text="Goes into every prompt.")),
                (
                    "internal",
                    models.BooleanField(default=False, help_text="Never reaches the widget."),
                ),
                (
                    "turn_id",
                    models.UUIDField(
                        editable=False, help_text="The turn that wrote it.", null=True
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False
                    ),
                ),
                (
                    "updated_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False
                    ),
                ),
                (
                    "corpus",
                    tenants.base.Link(
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="storage.corpus",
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
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notes",
                        to="tenants.visitor",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Page",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("staged", "Staged"), ("live", "Live"), ("retired", "Retired")],
                        default="staged",
                    ),
                ),
                ("name", models.CharField()),
                ("url", models.CharField(blank=True)),
                ("digest", models.CharField(help_text="Of its passages.")),
                ("passage_count", models.PositiveIntegerField()),
                (
                    "agent",
                    tenants.base.Link(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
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
            name="Passage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.IntegerField(editable=False)),
                (
                    "terms",
                    models.TextField(
                        editable=False, help_text="Its distinct terms, with spaces between."
                    ),
                ),
                ("length", models.IntegerField(editable=False)),
                ("text", models.TextField()),
                (
                    "corpus",
                    tenants.base.Link(
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="storage.corpus",
                    ),
                ),
                (
                    "page",
                    tenants.base.Link(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="passages",
                        to="storage.page",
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
            },
        ),
        migrations.CreateModel(
            name="PostingBlock",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "corpus",
                        "term",
                        "block",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("block", models.IntegerField()),
                ("term", models.TextField(db_collation="C")),
                ("entries", models.BinaryField()),
                (
                    "corpus",
                    tenants.base.Link(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="storage.corpus",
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
            name="Source",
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
                    "identity",
                    models.CharField(editable=False, help_text="Equal for a source given twice."),
                ),
                (
                    "applied",
                    models.BooleanField(default=False, help_text="Named by the agent's file."),
                ),
                (
                    "kind",
                    models.CharField(choices=[("text", "Text"), ("file", "File"), ("url", "Url")]),
                ),
                ("name", models.CharField()),
                ("text", models.TextField(blank=True)),
                ("url", models.CharField(blank=True)),
                ("crawl", models.BooleanField(default=False)),
                ("max_pages", models.PositiveIntegerField(blank=True, null=True)),
                ("refresh_hours", models.FloatField(blank=True, help_text="0: never.", null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[("pending", "Pending"), ("ready", "Ready"), ("failed", "Failed")],
                        default="pending",
                    ),
                ),
                ("error", models.TextField(blank=True)),
                (
                    "skipped",
                    models.JSONField(
                        blank=True, default=list, help_text="Pages left out, and why."
                    ),
                ),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("paused", "Paused: semantic memory is off"),
                            ("reading", "Reading"),
                            ("indexing", "Indexing"),
                            ("done", "Done"),
                        ],
                        default="queued",
                    ),
                ),
                (
                    "done",
                    models.PositiveIntegerField(
                        default=0, help_text="Passages, or pages of a crawl."
                    ),
                ),
                ("total", models.PositiveIntegerField(default=0)),
                ("page_count", models.PositiveIntegerField(default=0, verbose_name="pages")),
                ("passage_count", models.PositiveIntegerField(default=0, verbose_name="passages")),
                ("indexed_at", models.DateTimeField(blank=True, null=True)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "due_at",
                    models.DateTimeField(blank=True, help_text="When to read it next.", null=True),
                ),
                ("leased_until", models.DateTimeField(editable=False, null=True)),
                (
                    "run",
                    models.PositiveIntegerField(
                        default=0, editable=False, help_text="Fences off old runs."
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "agent",
                    tenants.base.Link(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sources",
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
                "verbose_name": "knowledge source",
            },
        ),
        migrations.AddField(
            model_name="page",
            name="source",
            field=tenants.base.Link(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="pages",
                to="storage.source",
            ),
        ),
        migrations.CreateModel(
            name="StoredFile",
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
                ("name", models.CharField(blank=True)),
                ("size", models.PositiveBigIntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[("draft", "Draft"), ("library", "Library"), ("gone", "Gone")]
                    ),
                ),
                (
                    "turn_id",
                    models.UUIDField(
                        help_text="The turn that made it, which may be gone.", null=True
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "blob",
                    tenants.base.Link(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="files",
                        to="storage.blob",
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
                "verbose_name": "file",
            },
        ),
        migrations.AddField(
            model_name="source",
            name="file",
            field=tenants.base.Link(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="storage.storedfile",
            ),
        ),
        migrations.CreateModel(
            name="FileReference",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "entry",
                    tenants.base.Link(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="references",
                        to="storage.entry",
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
                    "file",
                    tenants.base.Link(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="references",
                        to="storage.storedfile",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="VectorSpace",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("embedder", models.CharField()),
                (
                    "fingerprint",
                    pgvector.django.vector.VectorField(
                        help_text="A fixed text's vector: it changes when the model does."
                    ),
                ),
                ("next_position", models.IntegerField(default=0)),
                (
                    "corpus",
                    tenants.base.Link(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="spaces",
                        to="storage.corpus",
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
            name="Vector",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "space",
                        "position",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("position", models.IntegerField()),
                ("embedding", pgvector.django.vector.VectorField()),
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
                    "space",
                    tenants.base.Link(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="storage.vectorspace",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="VisitorState",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("small", models.JSONField(default=dict)),
                ("large", models.JSONField(db_default={})),
                (
                    "updated_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "agent",
                    tenants.base.Link(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="states",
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
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="states",
                        to="tenants.visitor",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="blob",
            index=models.Index(fields=["tenant"], name="blob_of_tenant"),
        ),
        migrations.AddIndex(
            model_name="blob",
            index=models.Index(
                condition=models.Q(("uses", 0)), fields=["touched_at"], name="blob_unused"
            ),
        ),
        migrations.AddConstraint(
            model_name="blob",
            constraint=models.UniqueConstraint(
                condition=models.Q(("condemned", False)),
                fields=("tenant", "sha256"),
                name="blob_content",
            ),
        ),
        migrations.AddConstraint(
            model_name="blob",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_blob_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="blob",
            constraint=tenants.constraints.SameTenant(
                column="tenant_id",
                name="storage_blob_tenant_fk",
                on_delete="CASCADE",
                target="tenants_tenant",
            ),
        ),
        migrations.AddIndex(
            model_name="corpus",
            index=models.Index(fields=["tenant"], name="corpus_of_tenant"),
        ),
        migrations.AddConstraint(
            model_name="corpus",
            constraint=models.UniqueConstraint(fields=("visitor",), name="one_corpus_per_visitor"),
        ),
        migrations.AddConstraint(
            model_name="corpus",
            constraint=models.UniqueConstraint(fields=("agent",), name="one_corpus_per_agent"),
        ),
        migrations.AddConstraint(
            model_name="corpus",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_corpus_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="corpus",
            constraint=tenants.constraints.SameTenant(
                column="tenant_id",
                name="storage_corpus_tenant_fk",
                on_delete="CASCADE",
                target="tenants_tenant",
            ),
        ),
        migrations.AddConstraint(
            model_name="corpus",
            constraint=tenants.constraints.SameTenant(
                column="visitor_id",
                name="storage_corpus_visitor_fk",
                on_delete="CASCADE",
                target="tenants_visitor",
            ),
        ),
        migrations.AddConstraint(
            model_name="corpus",
            constraint=tenants.constraints.SameTenant(
                column="agent_id",
                name="storage_corpus_agent_fk",
                on_delete="CASCADE",
                target="workers_agent",
            ),
        ),
        migrations.AddConstraint(
            model_name="dataset",
            constraint=models.UniqueConstraint(fields=("tenant", "slug"), name="dataset_slug"),
        ),
        migrations.AddConstraint(
            model_name="dataset",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_dataset_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="dataset",
            constraint=tenants.constraints.SameTenant(
                column="tenant_id",
                name="storage_dataset_tenant_fk",
                on_delete="CASCADE",
                target="tenants_tenant",
            ),
        ),
        migrations.AddIndex(
            model_name="datasetversion",
            index=models.Index(fields=["visitor"], name="versions_of_visitor"),
        ),
        migrations.AddIndex(
            model_name="datasetversion",
            index=models.Index(
                condition=models.Q(("status", "complete")),
                fields=["dataset", "completed_at"],
                name="versions_to_expire",
            ),
        ),
        migrations.AddIndex(
            model_name="datasetversion",
            index=models.Index(
                condition=models.Q(("status", "expired")),
                fields=["dataset", "superseded", "expired_at"],
                name="versions_to_delete",
            ),
        ),
        migrations.AddConstraint(
            model_name="datasetversion",
            constraint=models.UniqueConstraint(
                fields=("dataset", "visitor", "number"), name="version_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="datasetversion",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "open")),
                fields=("visitor", "dataset"),
                name="one_open_version",
            ),
        ),
        migrations.AddConstraint(
            model_name="datasetversion",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_datasetversion_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="datasetversion",
            constraint=tenants.constraints.SameTenant(
                column="visitor_id",
                name="storage_datasetversion_visitor_fk",
                on_delete="CASCADE",
                target="tenants_visitor",
            ),
        ),
        migrations.AddConstraint(
            model_name="datasetversion",
            constraint=tenants.constraints.SameTenant(
                column="dataset_id",
                name="storage_datasetversion_dataset_fk",
                on_delete="CASCADE",
                target="storage_dataset",
            ),
        ),
        migrations.AddConstraint(
            model_name="entry",
            constraint=models.UniqueConstraint(fields=("tenant", "path"), name="entry_path"),
        ),
        migrations.AddConstraint(
            model_name="entry",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_entry_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="entry",
            constraint=tenants.constraints.SameTenant(
                column="tenant_id",
                name="storage_entry_tenant_fk",
                on_delete="CASCADE",
                target="tenants_tenant",
            ),
        ),
        migrations.AddConstraint(
            model_name="namerequest",
            constraint=models.UniqueConstraint(fields=("visitor",), name="one_name_request"),
        ),
        migrations.AddConstraint(
            model_name="namerequest",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_namerequest_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="namerequest",
            constraint=tenants.constraints.SameTenant(
                column="visitor_id",
                name="storage_namerequest_visitor_fk",
                on_delete="CASCADE",
                target="tenants_visitor",
            ),
        ),
        migrations.AddIndex(
            model_name="note",
            index=models.Index(fields=["visitor", "rank", "position"], name="top_notes"),
        ),
        migrations.AddIndex(
            model_name="note",
            index=models.Index(
                condition=models.Q(("sticky", True)),
                fields=["visitor", "rank", "position"],
                name="top_sticky_notes",
            ),
        ),
        migrations.AddConstraint(
            model_name="note",
            constraint=models.UniqueConstraint(fields=("corpus", "position"), name="note_position"),
        ),
        migrations.AddConstraint(
            model_name="note",
            constraint=storage.models.search_constraints.Unindexed(name="unindex_note"),
        ),
        migrations.AddConstraint(
            model_name="note",
            constraint=models.UniqueConstraint(fields=("visitor", "key"), name="note_key"),
        ),
        migrations.AddConstraint(
            model_name="note",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_note_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="note",
            constraint=tenants.constraints.SameTenant(
                column="corpus_id",
                name="storage_note_corpus_fk",
                on_delete="CASCADE",
                target="storage_corpus",
            ),
        ),
        migrations.AddConstraint(
            model_name="note",
            constraint=tenants.constraints.SameTenant(
                column="visitor_id",
                name="storage_note_visitor_fk",
                on_delete="CASCADE",
                target="tenants_visitor",
            ),
        ),
        migrations.AddConstraint(
            model_name="passage",
            constraint=models.UniqueConstraint(
                fields=("corpus", "position"), name="passage_position"
            ),
        ),
        migrations.AddConstraint(
            model_name="passage",
            constraint=storage.models.search_constraints.Unindexed(name="unindex_passage"),
        ),
        migrations.AddConstraint(
            model_name="passage",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_passage_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="passage",
            constraint=tenants.constraints.SameTenant(
                column="corpus_id",
                name="storage_passage_corpus_fk",
                on_delete="CASCADE",
                target="storage_corpus",
            ),
        ),
        migrations.AddConstraint(
            model_name="passage",
            constraint=tenants.constraints.SameTenant(
                column="page_id",
                name="storage_passage_page_fk",
                on_delete="CASCADE",
                target="storage_page",
            ),
        ),
        migrations.AddConstraint(
            model_name="postingblock",
            constraint=storage.models.search_constraints.WideRows(name="wide_posting_blocks"),
        ),
        migrations.AddConstraint(
            model_name="postingblock",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_postingblock_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="postingblock",
            constraint=tenants.constraints.SameTenant(
                column="corpus_id",
                name="storage_postingblock_corpus_fk",
                on_delete="CASCADE",
                target="storage_corpus",
            ),
        ),
        migrations.AddIndex(
            model_name="page",
            index=models.Index(fields=["agent", "state"], name="page_of_agent"),
        ),
        migrations.AddIndex(
            model_name="page",
            index=models.Index(
                condition=models.Q(("state", "retired")), fields=["id"], name="page_retired"
            ),
        ),
        migrations.AddConstraint(
            model_name="page",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_page_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="page",
            constraint=tenants.constraints.SameTenant(
                column="agent_id",
                name="storage_page_agent_fk",
                on_delete="CASCADE",
                target="workers_agent",
            ),
        ),
        migrations.AddConstraint(
            model_name="page",
            constraint=tenants.constraints.SameTenant(
                column="source_id",
                name="storage_page_source_fk",
                on_delete="SET NULL",
                target="storage_source",
            ),
        ),
        migrations.AddIndex(
            model_name="storedfile",
            index=models.Index(fields=["tenant", "id"], name="file_of_tenant"),
        ),
        migrations.AddIndex(
            model_name="storedfile",
            index=models.Index(
                condition=models.Q(("status", "draft")), fields=["turn_id"], name="file_draft"
            ),
        ),
        migrations.AddConstraint(
            model_name="storedfile",
            constraint=models.CheckConstraint(
                condition=models.Q(("status", "gone"), ("blob__isnull", False), _connector="XOR"),
                name="file_has_bytes",
            ),
        ),
        migrations.AddConstraint(
            model_name="storedfile",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_storedfile_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="storedfile",
            constraint=tenants.constraints.SameTenant(
                column="tenant_id",
                name="storage_storedfile_tenant_fk",
                on_delete="CASCADE",
                target="tenants_tenant",
            ),
        ),
        migrations.AddConstraint(
            model_name="storedfile",
            constraint=tenants.constraints.SameTenant(
                column="blob_id",
                name="storage_storedfile_blob_fk",
                on_delete="NO ACTION",
                target="storage_blob",
            ),
        ),
        migrations.AddIndex(
            model_name="source",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="source_due"
            ),
        ),
        migrations.AddIndex(
            model_name="source",
            index=models.Index(
                condition=models.Q(("leased_until__isnull", False)),
                fields=["tenant"],
                name="source_leased",
            ),
        ),
        migrations.AddConstraint(
            model_name="source",
            constraint=models.UniqueConstraint(
                fields=("agent", "applied", "identity"), name="one_source"
            ),
        ),
        migrations.AddConstraint(
            model_name="source",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_source_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="source",
            constraint=tenants.constraints.SameTenant(
                column="agent_id",
                name="storage_source_agent_fk",
                on_delete="CASCADE",
                target="workers_agent",
            ),
        ),
        migrations.AddConstraint(
            model_name="source",
            constraint=tenants.constraints.SameTenant(
                column="file_id",
                name="storage_source_file_fk",
                on_delete="SET NULL",
                target="storage_storedfile",
            ),
        ),
        migrations.AddConstraint(
            model_name="filereference",
            constraint=models.UniqueConstraint(fields=("entry", "file"), name="one_reference"),
        ),
        migrations.AddConstraint(
            model_name="filereference",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_filereference_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="filereference",
            constraint=tenants.constraints.SameTenant(
                column="entry_id",
                name="storage_filereference_entry_fk",
                on_delete="CASCADE",
                target="storage_entry",
            ),
        ),
        migrations.AddConstraint(
            model_name="filereference",
            constraint=tenants.constraints.SameTenant(
                column="file_id",
                name="storage_filereference_file_fk",
                on_delete="CASCADE",
                target="storage_storedfile",
            ),
        ),
        migrations.AddIndex(
            model_name="vectorspace",
            index=models.Index(fields=["tenant", "embedder"], name="space_of_tenant"),
        ),
        migrations.AddConstraint(
            model_name="vectorspace",
            constraint=models.UniqueConstraint(fields=("corpus", "embedder"), name="one_space"),
        ),
        migrations.AddConstraint(
            model_name="vectorspace",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_vectorspace_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="vectorspace",
            constraint=tenants.constraints.SameTenant(
                column="corpus_id",
                name="storage_vectorspace_corpus_fk",
                on_delete="CASCADE",
                target="storage_corpus",
            ),
        ),
        migrations.AddConstraint(
            model_name="vector",
            constraint=storage.models.search_constraints.WideRows(name="wide_vectors"),
        ),
        migrations.AddConstraint(
            model_name="vector",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_vector_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="vector",
            constraint=tenants.constraints.SameTenant(
                column="space_id",
                name="storage_vector_space_fk",
                on_delete="CASCADE",
                target="storage_vectorspace",
            ),
        ),
        migrations.AddConstraint(
            model_name="visitorstate",
            constraint=models.UniqueConstraint(fields=("visitor", "agent"), name="one_state"),
        ),
        migrations.AddConstraint(
            model_name="visitorstate",
            constraint=tenants.constraints.RowSecurity(
                column="tenant_id", name="storage_visitorstate_isolation"
            ),
        ),
        migrations.AddConstraint(
            model_name="visitorstate",
            constraint=tenants.constraints.SameTenant(
                column="visitor_id",
                name="storage_visitorstate_visitor_fk",
                on_delete="CASCADE",
                target="tenants_visitor",
            ),
        ),
        migrations.AddConstraint(
            model_name="visitorstate",
            constraint=tenants.constraints.SameTenant(
                column="agent_id",
                name="storage_visitorstate_agent_fk",
                on_delete="CASCADE",
                target="workers_agent",
            ),
        ),
    ]
