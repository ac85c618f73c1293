import pytest

from crashsweep.model.secrets import is_secret, redact

ID = "0b0e7a52-6d0f-4f7e-9c53-0c4a3f6b1d29"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("postgresql://app:%s@db.test/shop", "p@ss:word"),
        ("redis://:%s@127.0.0.1:6379", "hunter2"),
        ("Authorization: Bearer %s", "lowercase"),
        ("Authorization: %s", "hunter2"),
        ("sent Bearer %s to it", "a1.b-2"),
        ("Basic %s", "dXNlcjpwYXNzMQ=="),
        ("key sk_live_%s.", "Ab12"),
        ("got %s back", "eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln"),
        ('{"password": "%s", "job": 482913057}', 'a \\" b'),
        ('{"body": "{\\"apiKey\\": \\"%s\\", \\"job\\": 1}"}', "a b"),
        ("{'client_secret': '%s'}", "a b"),
        ("a=1&access_token=%s&b=2", ID),
        ("user%%5Bpassword%%5D=%s&b=2", "hunter2"),
        ("user[password]=%s", "hunter2"),
        ("update users set password = '%s' where id = 7", "it''s"),
        ("create role a password '%s'", "hunter2"),
        ("host=a password=%s port=1", "hunter2"),
        ("PGPASSWORD=%s psql", "hunter2"),
        ("X-Api-Key: %s", "hunter2"),
        ("worker --api-token %s --fast", "hunter2"),
    ],
)
def test_a_secret_is_hidden_and_its_surroundings_stay(template, secret):
    assert redact(template % secret) == redact(template % "***") == template % "***"


@pytest.mark.parametrize(
    "text",
    [
        f"Idempotency-Key: {ID}",
        '{"idempotency_key": "charge-482913057", "key": "k", "max_tokens": 5}',
        f'{{"token": "{ID}:1", "lease_token": "abc", "idempotencyToken": "abc"}}',
        "update users set password = $1 where token is null",
        "http://127.0.0.1:8000/users/a@b.test",
        '{"url":"http://a.test:80","to":"a@b.test"}',
        "password authentication failed; the basic plan needs a bearer token",
    ],
)
def test_evidence_and_prose_stay(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "unit", ["a", "a.", "://a:", "eyJaaaa-", "token=", 'token:"', "token ", "\\", " ", "password '"]
)
def test_repetitive_text_does_not_hang(unit):
    assert redact("token @ bearer eyJ password ://" + unit * (200_000 // len(unit)))


def test_field_names_are_judged_by_their_last_words():
    secret = ["password", "user.passwordHash", "X-API-Key", "apikey", "AWS_SECRET_ACCESS_KEY"]
    harmless = ["Idempotency-Key", "key", "job_id", "author", "token_type", "bypass", ""]
    assert [name for name in secret + harmless if is_secret(name)] == secret
