import json
import re

from poolstream.core.adfiles.reader import read_ads
from poolstream.producers.files.dumps import saved_poll
from poolstream.producers.outbox.pseudonyms import Pseudonyms
from tests.helpers import DATA, RECORDINGS, job
from tests.services.site import Site


def hidden(some, key="key"):
    return [ad for part in Pseudonyms(key).hide(saved_poll(some, 60)).parts("north", "s")[:-1] for ad in part.ads()]


def test_a_name_is_replaced_wherever_it_stands_and_nothing_else_is():
    ann = Pseudonyms("key").of("ann.lee")
    ad = job(1, Owner="ann.lee", AccountingGroup="cms.ann.lee", AcctGroup="cms", Cmd="/home/ann.lee/x_ann.lee.sh")
    ad |= {"Note": ["joann.lee", "ann.leek"], "Rank": '\0Owner == "ann.lee"', "Owner_ann.lee_Bytes": 1}
    ad |= {"x509userproxysubject": "/DC=org/CN=Ann Lee"}
    [found] = hidden([ad])
    assert (found["Owner"], found["AccountingGroup"], found["AcctGroup"]) == (ann, f"cms.{ann}", "cms")
    assert (found["Cmd"], found["Rank"]) == (f"/home/{ann}/x_{ann}.sh", f'\0Owner == "{ann}"')
    assert found["Note"] == ["joann.lee", "ann.leek"] and found[f"Owner_{ann}_Bytes"] == 1
    assert "Lee" not in found["x509userproxysubject"]
    assert hidden([job(1, Owner="ann.lee")], "another key")[0]["Owner"] != ann


def test_real_ads_keep_their_groups_and_lose_their_users():
    for path in (RECORDINGS / "collector-1.long.gz", DATA / "schedd/queue-1.long.gz", DATA / "schedd/history.long.gz"):
        before = read_ads(str(path), print)
        assert "alice" in json.dumps(before)
        text = json.dumps(hidden(before))
        assert not re.search("alice|bob|carol", text)
        assert f"production.{Pseudonyms('key').of('alice')}" in text


def test_no_name_reaches_the_bus(tmp_path, unique, kafka, condor):
    pool = {"collectors": [condor.address], "schedds": {}, "pseudonym_key": {"env": "KEY"}}
    cluster = condor.sleepers(1, user="carol")
    with Site(tmp_path, unique, kafka, pools={"north": pool}) as site:
        try:
            site.wait_for(lambda: "carol" in condor.run("condor_status", "-af", "RemoteOwner"), "the job to run")
            site.cli("produce", "--once", env={"KEY": "key"})
        finally:
            condor.run("condor_rm", cluster)
    parts = [part for part in site.raw_parts() if not part.header.last]
    assert not [part.header for part in parts if "carol" in json.dumps(part.ads())]
    naming = {part.header.ad_type for part in parts if Pseudonyms("key").of("carol") in json.dumps(part.ads())}
    assert {"Job", "Machine", "Submitter"} <= naming
