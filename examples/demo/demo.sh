#!/bin/sh
# What `make demo` runs. Its argument is the page to write.
set -eu
demo=$(dirname "$0")
end_of_recording=2026-12-30T09:40:00Z

step() {
    printf '\n%s\n' "$1"
    shift
    "$@"
}

step "1. Two recorded pools and a catalog go through the pipeline, into an archive. See $demo/README.md." \
    poolstream run "$demo/site.toml" --once
step '2. So does an invented workflow.' \
    poolstream replay "$demo/site.toml" --pool east --workflows "$demo/runs" --to $end_of_recording
step "3. A definition that was written afterwards, $demo/later.metrics, is computed for the past." \
    poolstream replay "$demo/site.toml" --defs "$demo/later.metrics"
step '4. Its result: claimed slots by their number of cores.' \
    poolstream query "$demo/site.toml" "$(cat "$demo/later.sql")"
step '5. The site, from the archive.' \
    poolstream report "$demo/site.toml" --output "$1"

printf '\nTo see all of it in a browser, at http://127.0.0.1:8780/, run:\n\n    %s serve %s\n' \
    .venv/bin/poolstream "$demo/site.toml"
