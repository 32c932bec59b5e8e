import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolstream.core import ads, records
from poolstream.producers.poll import pack

CLAIM = '<10.0.0.1:9618?sock=startd>#1700000000#12#[Encryption="YES";]0123456789abcdef0123456789abcdef'
TOKEN = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbm4ifQ.c2lnbmF0dXJl"


def published(ad, redacted=()):
    [chunk] = pack([ad], None, redacted)
    return ads.from_json(records.decompress(chunk.body))[0]


@pytest.mark.parametrize(
    "name",
    """ClaimId claimid ClaimIds ChildClaimIds PublicClaimId Capability RemoteAdminCapability _condor_PrivRemoteAdmin Env
    Environment OrigEnvironment TransferKey EC2SecretAccessKey EC2AccessKeyId MyProxyPassword x509userproxy
    GLIDEIN_CONDOR_TOKEN ScitokensFile MY_API_KEY""".split(),
)
@pytest.mark.parametrize("value", ["secret", ["secret"], '\0strcat("sec", "ret")'])
def test_a_secret_attribute_never_leaves(name, value):
    assert published({name: value, "Gpu": {name: value, "Id": 1}, "Cpus": 1}) == {"Gpu": {"Id": 1}, "Cpus": 1}


def test_what_only_sounds_like_a_secret_stays():
    ad = {"GPUs_Capability": 8.6, "Gpu": {"Capability": 7.5}, "JOB_INHERITS_STARTER_ENVIRONMENT": True}
    ad |= {"x509UserProxyVOName": "cms", "AuthTokenIssuer": "https://a.example.org:443/x@y", "State": "Claimed"}
    assert published(dict(ad)) == ad


@pytest.mark.parametrize(
    ("value", "left"),
    [
        (f"lost {CLAIM} twice", "lost <10.0.0.1:9618?sock=startd>REDACTED twice"),
        ([f"--token {TOKEN}"], ["--token REDACTED"]),
        ("http://ann:hunter2@squid:3128", "http://ann:REDACTED@squid:3128"),
        (f'\0X == "{TOKEN}"', "\0error"),
    ],
)
def test_a_secret_is_known_by_its_form_under_any_name(value, left):
    assert published({"Note": value}) == {"Note": left}


def test_a_site_adds_its_own_names():
    assert published({"SitePin": 1234, "Cpus": 1}, ["site*"]) == {"Cpus": 1}


@given(
    st.lists(
        st.dictionaries(
            st.sampled_from("AB"), st.sampled_from([1, "{", [], {"Id": 1}, {"Cookie": "x"}, [[{"Cookie": "x"}]], TOKEN])
        ),
        min_size=1,
        max_size=10,
    )
)
def test_a_secret_is_found_in_any_ad_of_a_chunk(some):
    left = {repr({"Cookie": "x"}): {}, repr([[{"Cookie": "x"}]]): [[{}]], repr(TOKEN): "REDACTED"}
    wanted = [{name: left.get(repr(value), value) for name, value in ad.items()} for ad in some]
    [chunk] = pack(some, None)
    assert ads.from_json(records.decompress(chunk.body)) == wanted
