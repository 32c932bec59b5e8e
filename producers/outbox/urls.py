"""Take out of URLs what may grant access: a signed URL's query string, and the credentials before the host."""

import re

# All that follows a URL's question mark, up to a space or a quote. A URL with none matches too, so that the search
# passes over it once.
_URL_AND_QUERY = re.compile(r"""(://[^\s"?]*+)(?:\?[^\s"]*+)?""")
# A plugin may name its file after the URL's last part, and an error then has the query with no URL before it. The
# parameters of a daemon's address stay.
_LOOSE_QUERY = re.compile(r"""\?(?!addrs=|sock=|alias=|CCBID=)[\w.%-]{1,200}=[^\s"]*+""", re.ASCII)
# People leave a password's slashes and question marks unescaped. A colon with a number after it is a port.
_CREDENTIALS = re.compile(
    r"""://(?: (?P<user>[^/\s"?:@\[]{0,200}:) (?![0-9]*+[/?,]) [^\s"@]{1,2000}+ @ (?:[^/\s"?@]{1,200}+@)*+
    | (?:[^/\s"?@]{1,2000}+@)++ )""",
    re.VERBOSE,
)


def masked(text: str, mask: str) -> str:
    """Return a text whose URLs have no query string, and `mask` for a password or a token."""
    text = _CREDENTIALS.sub(lambda found: f"://{found['user'] or ''}{mask}@", text)
    return _URL_AND_QUERY.sub(r"\1", text)


def without_loose_queries(text: str) -> str:
    return _LOOSE_QUERY.sub("", text)


def query_of(url: str) -> str:
    """Return the query string of a text that is one URL, spaces and all."""
    return _CREDENTIALS.sub("://", url).partition("?")[2]


def bare(text: str) -> str:
    """Return a text whose URLs have no query string, and nothing before their hosts."""
    text = _CREDENTIALS.sub("://", text)
    return without_loose_queries(_URL_AND_QUERY.sub(r"\1", text))
