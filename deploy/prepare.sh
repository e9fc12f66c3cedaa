#!/bin/sh
# Compose's one-shot step: a key and a shard for each of the 15 banks, and the server's settings.
set -euf

banks=$(seq -f 'bank-%02g' 15)
if [ -n "${QFRAUD_FILE:-}" ]; then set -- "/input/$QFRAUD_FILE"; else set -- --sample "${QFRAUD_SAMPLE:-ulb}"; fi
if [ -n "${QFRAUD_ACCOUNTS:-}" ]; then set -- "$@" --accounts "/accounts/$QFRAUD_ACCOUNTS"; fi

# shellcheck disable=SC2086  # the options and the names are lists of words
qfraud shard "$@" --out shards --clients 15 --model "${QFRAUD_MODEL:-qfnn}" ${QFRAUD_SHARD_OPTIONS:-}
# shellcheck disable=SC2046,SC2086
qfraud provision kits --host server $(printf -- '--client %s ' $banks) >/dev/null
for bank in $banks; do
    mkdir -p "banks/$bank"
    # One person owns all the shards, and so can agree for each bank.
    sed -n 's/^shared /allow-shared /p' shards/server.toml >"shards/$bank/client.toml"
done

{
    grep -v '^model ' shards/server.toml
    echo "model = '${QFRAUD_MODEL:-qfnn}'"
    # The preset's eight qubits would take the noisy banks hours.
    if [ "${QFRAUD_MODEL:-}" = qtgnn ]; then echo "qubits = 4"; fi
    if [ -n "${QFRAUD_ROUNDS:-}" ]; then echo "rounds = '$QFRAUD_ROUNDS'"; fi
} >settings/.server.toml
mv settings/.server.toml settings/server.toml
