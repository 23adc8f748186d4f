import botocore.exceptions
import pytest
import redis
from django.db import connection

from tests.support.stack import s3_client
from tests.support.waiting import wait_until


def test_the_application_role_is_bound_by_row_level_security():
    with connection.cursor() as cursor:
        cursor.execute("SELECT rolsuper, rolbypassrls FROM pg_roles WHERE rolname = current_user")
        assert cursor.fetchone() == (False, False)


def test_the_database_has_vectors_and_knows_every_script():
    with connection.cursor() as cursor:
        cursor.execute("SELECT '[3,4]'::vector <-> '[0,0]', lower('ZOË'), length('火曜日')")
        assert cursor.fetchone() == (5, "zoë", 3)


def test_redis_and_s3_need_their_passwords(services, s3):
    port = services.embedded.services["redis"].ports["redis"]
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", port, retry=None).ping()

    wrong = services.env["TURNKEEP_S3_URL"].replace("@", "0@")
    with pytest.raises(botocore.exceptions.ClientError, match="SignatureDoesNotMatch"):
        s3_client(wrong).list_buckets()


def test_a_private_stack_shares_no_data(services, private_stack):
    private = private_stack(parts=())

    for name in ("DATABASE_URL", "REDIS_URL", "TURNKEEP_S3_URL"):
        assert private.env[name] != services.env[name]
    assert private.sql("SELECT count(*) > 0 FROM django_migrations") == [(True,)]
    private.kill("redis")
    private.start("redis")
    assert wait_until(redis.Redis.from_url(private.env["REDIS_URL"]).ping)
