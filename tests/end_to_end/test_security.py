"""Kafka with TLS, SASL and ACLs. Each user has only the rights that the docs list."""

import json

import pytest
from confluent_kafka.admin import AclBinding, AclOperation, AclPermissionType, ResourcePatternType, ResourceType

from tests.helpers import parse_points, schedd, snapshot, write
from tests.services.site import Site

IDLE = '[ Name = "Idle"; TargetType = "Scheduler" ]'
PASSWORDS = {"NORTH": "north-s3cret", "CENTRE": "centre-s3cret", "plain": "plain-password", "WRONG": "wrong-s3cret"}


def allow(kafka, user, kind, name, *operations):
    pattern = ResourcePatternType.PREFIXED if name.endswith(".") else ResourcePatternType.LITERAL
    rights = [
        AclBinding(kind, name, pattern, f"User:{user}", "*", AclOperation[op], AclPermissionType.ALLOW)
        for op in operations
    ]
    admin = kafka.admin()
    for future in admin.create_acls(rights).values():
        future.result()


@pytest.fixture
def site(tmp_path, unique, kafka):
    for pool, idle in (("north", 7), ("south", 666)):
        write(tmp_path / f"{pool}.json", json.dumps(schedd(Idle=idle, LastHeardFrom=1700000000)))
    pools = {pool: {"files": [f"{pool}.json"], "own_topic": True} for pool in ("north", "south")}
    with Site(tmp_path, unique, kafka, IDLE, pools=pools, sinks={"file": {}}) as running:
        kafka.add_scram_user("north", PASSWORDS["NORTH"])
        kafka.add_scram_user("centre", PASSWORDS["CENTRE"])
        allow(kafka, "north", ResourceType.TOPIC, f"{unique}.raw.north", "WRITE")
        for user in ("centre", "plain", "client"):
            allow(kafka, user, ResourceType.TOPIC, f"{unique}.", "READ")
            allow(kafka, user, ResourceType.GROUP, f"{unique}.", "READ")
            for topic in ("metrics", "documents", "dead"):
                allow(kafka, user, ResourceType.TOPIC, f"{unique}.{topic}", "WRITE")
        yield running


def login(site, user, variable=None, ca="ca", **sasl):
    kafka = site.kafka
    settings = {"brokers": [kafka.sasl_address], "tls": {"ca_file": getattr(kafka.certificates, ca)}}
    settings["sasl"] = {"username": user, "password": {"env": variable or user.upper()}, **sasl}
    return {"config": site.variant(f"{user}-{variable}-{ca}", kafka=settings), "env": PASSWORDS}


@pytest.mark.parametrize("method", ["scram", "plain", "certificate"])
def test_the_right_credentials_work_in_producer_worker_and_replay(site, kafka, method):
    if method == "certificate":
        tls = {"ca_file": kafka.certificates.ca, "cert_file": kafka.certificates.client}
        centre = {"config": site.variant("mutual", kafka={"brokers": [kafka.mutual_address], "tls": tls})}
    else:
        centre = login(site, "centre") if method == "scram" else login(site, "plain", "plain", mechanism="PLAIN")
    site.cli("produce", "--pool=north", **login(site, "north"))
    worker = site.start("stream", "--verbose", **centre)
    site.drain("stream")
    replayed = parse_points(site.cli("replay", "--from=0", **centre).stdout)
    assert [(point["pool"], point["value"]) for point in replayed] == [("north", 7)] and replayed == site.points()
    assert not any(password in worker.output() for password in PASSWORDS.values())


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({"user": "centre", "variable": "WRONG"}, "Authentication failed"),
        ({"user": "centre", "ca": "other_ca"}, "certificate verify failed"),
        ({"user": "north"}, "the broker's ACLs don't let the user north use the topic"),
    ],
)
def test_wrong_credentials_give_a_clear_error(site, how, words):
    for command in (["stream"], ["replay", "--from=0"]):
        complaint = site.cli(*command, status=1, **login(site, **how)).stderr
        assert words in complaint and len(complaint.splitlines()) == 1 and "s3cret" not in complaint


def test_a_producer_with_a_wrong_password_says_so_and_keeps_its_snapshot(site, tmp_path):
    producer = site.start("produce", "--pool=north", **login(site, "north", "WRONG"))
    site.wait_for(lambda: "Authentication failed" in producer.output(), "the complaint")
    assert "s3cret" not in producer.output() and list(tmp_path.glob("state/spool/north/*/*.snapshot"))


def test_one_pool_cannot_write_as_another(site):
    producer = site.start("produce", "--pool=south", **login(site, "north"))
    refusal = f"don't let the user north use the topic {site.prefix}.raw.south"
    site.wait_for(lambda: refusal in producer.output(), "the refusal")
    for topic in ("raw.north", "raw"):  # the topics that it may be able to write
        site.publish(snapshot(1700000000, [schedd(Idle=666)], pool="south"), topic=topic)
    site.start("stream", **login(site, "centre"))
    site.drain("stream")
    assert site.raw_parts("raw.south") == [] and site.points() == []
    assert [letter.reason for letter in site.letters()] == ["wrong_topic"] * 4


def test_a_secret_that_is_not_there_stops_the_start(site):
    assert "environment variable UNSET" in site.cli("stream", status=2, **login(site, "centre", "UNSET")).stderr
