"""What a run leaves behind: the database, the bucket, the model's log and the callers' receipts."""

from contextlib import suppress
from dataclasses import dataclass

import psycopg
from psycopg.rows import dict_row

from benchmarks.faults.model import ModelCall
from benchmarks.faults.workload import Order
from tests.support.stack import s3_client

# A turn's journal is deleted when it ends. The copy commits with the page, or not at all.
KEEP_JOURNALS = """
    CREATE TABLE kept_journal (turn_id uuid, attempt int, entries text);
    CREATE FUNCTION keep_journal() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
        INSERT INTO kept_journal VALUES (NEW.turn_id, NEW.attempt, NEW.entries);
        RETURN NULL;
    END $$;
    CREATE TRIGGER keep_journal AFTER INSERT ON workers_journalpage
        FOR EACH ROW EXECUTE FUNCTION keep_journal();
"""

_TENANT = "(SELECT substr(slug, 2)::int FROM tenants_tenant WHERE id = row.tenant_id) AS tenant"
_VISITOR = "(SELECT substr(name, 2)::int FROM tenants_visitor WHERE id = {}) AS visitor"
_OWNER = f"{_TENANT}, {_VISITOR.format('row.visitor_id')}"

_QUERIES = {
    "turns": f"""
        SELECT id::text, {_OWNER}, parent_id::text, message, stage, reply, error, started_at,
            ended_at, input_tokens + output_tokens AS tokens, ARRAY(
                SELECT outcome FROM workers_attempt WHERE turn_id = row.id ORDER BY number
            ) AS outcomes
        FROM workers_turn AS row ORDER BY position""",
    "messages": f"""
        SELECT turn_id::text, {_TENANT}, {_VISITOR.format("conversation.visitor_id")}, role, content
        FROM workers_message AS row
        JOIN workers_conversation AS conversation ON conversation.id = conversation_id
        ORDER BY row.id""",
    "states": f"SELECT {_OWNER}, small AS data FROM storage_visitorstate AS row",
    "notes": f"SELECT {_OWNER}, key, content FROM storage_note AS row",
    "entries": f"""
        SELECT {_TENANT}, key, value::jsonb,
            {_VISITOR.format("substring(key FROM '^[^/]+/([0-9]+)/')::bigint")},
            ARRAY(
                SELECT file_id::text FROM storage_filereference WHERE entry_id = row.id
            ) AS files
        FROM storage_entry AS row""",
    "files": f"SELECT id::text, {_TENANT}, name, status, blob_id FROM storage_storedfile AS row",
    "blobs": """
        SELECT id, uses, format('%s/%s-%s', tenant_id, sha256, replace(id::text, '-', '')) AS object
        FROM storage_blob""",
    "usage": f"""
        SELECT {_TENANT}, turns, failed_turns, input_tokens + output_tokens AS tokens
        FROM workers_dailyusage AS row""",
    "journal": "SELECT turn_id::text, attempt, entries FROM kept_journal",
}


@dataclass
class Evidence:
    accepted: dict[Order, str]
    refusals: list[str]
    calls: list[ModelCall]
    objects: dict[str, str]
    """What the bucket holds for each blob of a library file."""
    turns: list[dict]
    messages: list[dict]
    states: list[dict]
    notes: list[dict]
    entries: list[dict]
    files: list[dict]
    blobs: list[dict]
    usage: list[dict]
    journal: list[dict]


def gather(stack, visitors, model) -> Evidence:
    with psycopg.connect(stack.superuser_url, row_factory=dict_row) as database:
        database.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        tables = {name: database.execute(query).fetchall() for name, query in _QUERIES.items()}
    kept = {file["blob_id"] for file in tables["files"] if file["status"] == "library"}
    names = [blob["object"] for blob in tables["blobs"] if blob["id"] in kept]
    objects = _download(stack.env["TURNKEEP_S3_URL"], names)
    return Evidence(visitors.accepted, visitors.refusals, model.log, objects, **tables)


def _download(url: str, names: list[str]) -> dict[str, str]:
    client, bucket, found = s3_client(url), url.rpartition("/")[2], {}
    for name in names:
        with suppress(client.exceptions.NoSuchKey):
            found[name] = client.get_object(Bucket=bucket, Key=name)["Body"].read().decode()
    return found
