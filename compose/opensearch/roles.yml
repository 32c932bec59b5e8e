# The role for poolstream's OpenSearch user, in the form of the security plugin's roles.yml. docs/security.md says how
# to load it. With another sinks.opensearch.index_prefix, change the index pattern.
_meta:
  type: roles
  config_version: 2

poolstream:
  cluster_permissions:
    # These are checked for the cluster first, and then for each index that the request touches.
    - indices:data/write/bulk
    - indices:data/read/mget
    - indices:data/read/scroll  # replay --replace
    - indices:data/read/scroll/clear
    # The index templates. Without these two, each index gets its mapping directly.
    - indices:admin/index_template/get
    - indices:admin/index_template/put
    # Retention by ISM. Without these, run `poolstream opensearch prune` daily.
    - cluster:admin/opendistro/ism/policy/get
    - cluster:admin/opendistro/ism/policy/search
    - cluster:admin/opendistro/ism/policy/write
    - cluster:admin/opendistro/ism/managedindex/add
    - cluster:admin/opendistro/ism/managedindex/change
    - cluster:admin/opendistro/ism/managedindex/explain
    # doctor's look at the version, health, disks and shards. Without these, it skips that.
    - cluster:monitor/main
    - cluster:monitor/health
    - cluster:monitor/state
    - cluster:monitor/nodes/stats
  index_permissions:
    - index_patterns: ["poolstream-*"]
      allowed_actions:
        # The sink
        - indices:admin/create
        - indices:admin/mapping/put
        - indices:admin/settings/update  # auto_expand_replicas
        - indices:monitor/settings/get  # which indices there are
        - indices:data/read/mget*  # which of two indices for one day holds an id
        - indices:data/write/bulk*
        - indices:data/write/index
        # usage, status, doctor and replay --replace
        - indices:admin/mappings/get
        - indices:data/read/search*
        # replay --replace
        - indices:admin/refresh*
        - indices:data/write/delete
        - indices:data/write/delete/byquery
        # prune, and ISM, which acts as the user who attached the policy
        - indices:admin/delete
        - indices:admin/opensearch/ism/managedindex
        - indices:monitor/stats
