"""OpenSearch with the real security plugin, an administrator, and a user who has only the shipped role."""

import json
import shutil

import httpx

from tests.helpers import ROOT
from tests.services import fetch
from tests.services.certificates import Certificates
from tests.services.process import web
from tests.services.stores import OpenSearch

PASSWORD = "only-for-tests"
_HASH = "$2y$12$zQSZ189YC4vBj1n50wzHNuodubZ5.E1fSx7rl2ckBEmnpFY1p2CiO"  # bcrypt, of PASSWORD


def _write_table(path, kind, entries):
    path.write_text(json.dumps({"_meta": {"type": kind, "config_version": 2}} | entries))


class SecuredOpenSearch(OpenSearch):
    admin = ("admin", PASSWORD)

    def __init__(self, folder):
        prefix = fetch.secured_opensearch()
        certificates = Certificates(folder / "config")
        self.ca = certificates.ca
        self._write_security_files(prefix, folder / "config/opensearch-security")
        settings = {
            "plugins.security.allow_default_init_securityindex": "true",
            "plugins.security.nodes_dn": "CN=*",
            "plugins.security.restapi.roles_enabled": "all_access",
            "plugins.security.ssl.http.enabled": "true",
        }
        for layer in ("transport", "http"):
            settings[f"plugins.security.ssl.{layer}.pemcert_filepath"] = certificates.server.name
            settings[f"plugins.security.ssl.{layer}.pemkey_filepath"] = certificates.server.name
            settings[f"plugins.security.ssl.{layer}.pemtrustedcas_filepath"] = certificates.ca.name
        super().__init__(folder, prefix, settings)
        self.url = self.url.replace("http://", "https://")

    @staticmethod
    def _write_security_files(prefix, folder):
        shutil.copytree(prefix / "libexec/opensearch/plugins/opensearch-security/config", folder)
        shutil.copy(ROOT / "compose/opensearch/roles.yml", folder)
        users = {name: {"hash": _HASH} for name in ("admin", "poolstream", "writer")}
        mappings = {"all_access": {"users": ["admin"]}, "poolstream": {"users": ["poolstream"]}}
        _write_table(folder / "internal_users.yml", "internalusers", users)
        _write_table(folder / "roles_mapping.yml", "rolesmapping", mappings)

    def ready(self):
        try:
            return web.get(f"{self.url}/_cluster/health", auth=self.admin, timeout=5).is_success
        except httpx.TransportError:
            return False
