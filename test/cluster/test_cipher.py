import string
import subprocess

import psycopg
import pytest

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]
DIGITS = string.digits + string.ascii_uppercase + string.ascii_lowercase


def token_from_openssl(block, key):
    cipher = subprocess.run(["openssl", "enc", f"-aes-{len(key) * 8}-ecb", "-nopad", "-K", key.hex()],
                            input=block, capture_output=True, check=True).stdout
    number = int.from_bytes(cipher, "big")
    return "".join(DIGITS[number // 62 ** place % 62] for place in reversed(range(22)))


@pytest.mark.parametrize("key", [bytes(range(16)), bytes(range(100, 132))], ids=["128", "256"])
def test_tokens_equal_the_openssl_commands(db, key):
    for id in [0, 175928847299117063, 2 ** 63 - 1]:
        token = token_from_openssl(id.to_bytes(8, "big") + bytes(8), key)
        assert db.value("SELECT snowflake_encrypt(%s, %s)", id, key) == token
        assert db.value("SELECT snowflake_decrypt(%s, %s)", f" {token}\n", key) == id
    for block in [b"\x80" + bytes(15), bytes(15) + b"\1", bytes(8) + b"\x80" + bytes(7)]:
        assert db.value("SELECT snowflake_decrypt(%s, %s)", token_from_openssl(block, key), key) is None


def test_the_key_is_in_no_message(server, db):
    for id, key in [(1, b"hunter2"), (-1, b"hunter2hunter2xx")]:
        with pytest.raises(psycopg.errors.InvalidParameterValue) as error:
            db.execute("SELECT snowflake_encrypt(%s, %s)", [id, key])
        for text in [str(error.value), server.log()]:
            assert "hunter2" not in text and b"hunter2".hex() not in text


def test_text_sorts_as_the_ids_do(db):
    db.execute("CREATE TABLE t AS SELECT abs(hashint4extended(n, 0)) >> n % 60 AS id "
               "FROM generate_series(1, 5000) n")
    for key in ["snowflake_encode(id)", "snowflake_encode(id, 'base62') COLLATE \"C\""]:
        ids = db.column(f"SELECT id FROM t ORDER BY {key}")
        assert ids == sorted(ids)
