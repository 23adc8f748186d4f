"""Searches everything that a stack holds for a word."""

import random
import subprocess

import redis

from tests.support.model_server import call, say
from tests.support.stack import s3_client

HOOK = {"events": ["turn.succeeded", "turn.failed", "dataset.completed"]}


def new_marker():
    """One word that the keyword index keeps whole."""
    return "".join(random.choices("bcfhjkqvwxz", k=16))


def places_holding(stack, marker):
    """The tables, Redis keys, objects and files in which the marker occurs."""
    searched = (_tables(stack), _redis(stack), _bucket(stack), _files(stack))
    return {name for places in searched for name, text in places if marker in f"{name} {text}"}


def install_hoarder(api, model_server):
    """An agent that stores what it is told everywhere, with a dataset and a webhook."""

    def respond(request):
        if request.tool_results:
            return say("You said ", request.question)
        answer = {"dataset": "about", "field": "word", "value": request.question}
        return call("dataset_info", action="answer", **answer)

    model_server.respond = respond
    api.ok(
        "PUT", "/datasets/about", {"label": "About", "fields": [{"name": "word", "prompt": "?"}]}
    )
    # The model server answers 404 there, so deliveries stay on record.
    api.ok("PUT", "/webhooks/all", {"url": f"{model_server.anthropic_url}/hook", **HOOK})
    api.agent()
    api.agent("hoarder", server=model_server, code="privacy-hoarder", dataset="about")


def _tables(stack):
    command = [stack.postgres.executables / "pg_dump", "--data-only", stack.superuser_url]
    dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for table in dump.split("\nCOPY public.")[1:]:
        yield table.partition(" ")[0], table


def _redis(stack):
    with redis.Redis.from_url(stack.env["REDIS_URL"]) as client:
        readers = {
            b"none": lambda key: None,
            b"string": client.get,
            b"hash": client.hgetall,
            b"set": client.smembers,
            b"stream": client.xrange,
            b"list": lambda key: client.lrange(key, 0, -1),
            b"zset": lambda key: client.zrange(key, 0, -1),
        }
        for key in client.scan_iter(count=1000):
            yield "redis", (key, readers[client.type(key)](key))


def _bucket(stack):
    url = stack.env["TURNKEEP_S3_URL"]
    client, bucket = s3_client(url), url.rpartition("/")[2]
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket):
        for key in (entry["Key"] for entry in page.get("Contents", []) if entry["Size"] < 2**20):
            try:
                yield "s3", (key, client.get_object(Bucket=bucket, Key=key)["Body"].read())
            except client.exceptions.NoSuchKey:  # Collected just now.
                continue


def _files(stack):
    """The logs, and whatever Redis would write: the home is its folder."""
    for file in [*stack.home.path.iterdir(), *stack.home.folder("logs").iterdir()]:
        if file.is_file():
            yield f"file {file.name}", file.read_bytes()
