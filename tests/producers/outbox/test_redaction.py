import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolstream.core import ads
from poolstream.core.kafka import records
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


SECRET_WORDS = """Encryption Key, Ssh Key, Token Value, Key, Keys, Signing Key Data, Key Material, Id Token, Token Text,
    Gpg Key 2, Claim Id, Pass Word, Jwt, Bearer, Ssh Key Pem, Token Id Key""".split(",")
HARMLESS_WORDS = """Auth Token Issuer, Auth Token Subject, Auth Token Scopes, Auth Token Groups, Auth Token Id,
    Keyboard Busy, Hook Keyword, Monkey, Turkey Site, Tokenizer, Key Type, Pass Through, Pwd""".split(",")


def spellings(words):
    joined = [separator.join(words.split()) for separator in ("", "_")]
    return [respell(name) for name in joined for respell in (str, str.upper, str.lower)]


@pytest.mark.parametrize("words", SECRET_WORDS, ids=str.strip)
def test_a_name_is_judged_by_its_words_however_it_is_spelled(words):
    for name in spellings(words):
        assert published({name: "x", "In": [{"Deep": {name: "x", "Id": 1}}]}) == {"In": [{"Deep": {"Id": 1}}]}, name


@pytest.mark.parametrize("words", HARMLESS_WORDS, ids=str.strip)
def test_a_harmless_name_stays_however_it_is_spelled(words):
    for name in spellings(words):
        assert published({name: "x"}) == {name: "x"}


@pytest.mark.parametrize(
    "source",
    [
        'ifThenElse(A, [SshKey = "x"], 1)',
        '[a = {[SshKey="x"]}].a',
        "f([ 'Ssh\\113ey' /* \" */ = Other ])",
        'f("\\"", [SshKey = 1 + size("x")])',
        "f([SitePin = 1234])",
        "(" * 300 + '[SshKey = "x"]' + ")" * 300,
    ],
    ids=lambda source: source[:30],
)
def test_an_expression_whose_record_has_a_secret_becomes_error(source):
    assert published({"A": f"\0{source}", "B": [f"\0{source}"]}, ["site*"]) == {"A": "\0error", "B": ["\0error"]}


@pytest.mark.parametrize(
    "source", ['L[0] == SshKey || SshKey =?= "a" || SshKey =!= 1', 'f("[SshKey = x]")', "f([Capability = 7.5; a = 1])"]
)
def test_an_expression_that_only_mentions_a_secret_stays(source):
    assert published({"A": f"\0{source}"}) == {"A": f"\0{source}"}


def test_a_sites_names_go_at_any_depth_of_any_ad():
    some = [{"Rec": {"Id": n}} for n in range(100)]
    some[37]["Other"] = [[{"In": {"sitePIN": 1234, "Id": 1}}]]
    [chunk] = pack(some, None, ["Site*"])
    assert ads.from_json(records.decompress(chunk.body))[37] == {"Rec": {"Id": 37}, "Other": [[{"In": {"Id": 1}}]]}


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


@pytest.mark.parametrize(
    ("name", "value", "left"),
    [
        ("TransferInput", "a,https://h/b?sig=1&c=2 d", "a,https://h/b d"),
        ("Cmd", "https://ghp_1234@h/b", "https://REDACTED@h/b"),
        ("Cmd", "s3://id:se/cr?et@h/b?x=a@b", "s3://id:REDACTED@h/b"),
        ("Cmd", "https://h?to=a@b&sig=1", "https://h"),
        ("Cmd", "https://[::1]:80/a@b", "https://[::1]:80/a@b"),
        (
            "LastHoldReason",
            "no file /dir/b?sig=1 on <10.0.0.1:9618?addrs=x>",
            "no file /dir/b on <10.0.0.1:9618?addrs=x>",
        ),
        ("RemoveReason", "'A =?= 1' is TRUE", "'A =?= 1' is TRUE"),
    ],
)
def test_a_url_loses_what_grants_access(name, value, left):
    assert published({name: value}) == {name: left}
