# A server and 15 banks on one machine: `docker compose up`. See deploy/README.md for the variables.

x-confined: &confined
  user: "${QFRAUD_USER:-1000:1000}"
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  pids_limit: 256

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile
  network: "${QFRAUD_BUILD_NETWORK:-default}"
  args: [BASE_IMAGE, PIP_OPTIONS, TORCH_INDEX]

x-after-prepare: &after-prepare
  restart: "on-failure:3"
  depends_on:
    prepare: {condition: service_completed_successfully}

# Docker gives each container the host's proxy, which cannot reach the banks' networks.
x-no-proxy: &no-proxy {NO_PROXY: server, no_proxy: server}

x-bank: &bank
  <<: [*confined, *after-prepare]
  image: qfraud-client
  pull_policy: never
  mem_limit: "${QFRAUD_CLIENT_MEMORY:-1536m}"
  entrypoint: [qfraud, client, /shard/data.parquet, --test, /shard/test.parquet,
               --config, /shard/client.toml, --kit, /kit, --out, /out,
               --server, "server:9092", --patience, "300",
               --allow-clear, "${QFRAUD_ALLOW_CLEAR:-nothing}"]
  command: --backend lightning.qubit
  environment: *no-proxy

services:
  # Docker makes a missing host folder as root. This step, the only one that runs as root, makes
  # the subfolders and hands them to the user that everything else runs as.
  folders:
    <<: *confined
    image: qfraud-server
    build: {<<: *build, target: server}
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE]
    network_mode: none
    mem_limit: 64m
    healthcheck: {disable: true}
    working_dir: /work
    entrypoint: [sh, -c, 'mkdir -p "$$@" && chown -hR "$$0" "$$@"']
    command: ["${QFRAUD_USER:-1000:1000}", kits, shards, settings, banks, result]
    volumes: ["${QFRAUD_OUT:-./runs/compose}:/work"]

  prepare:
    <<: *confined
    image: qfraud-client
    build: {<<: *build, target: client}
    network_mode: none
    mem_limit: "${QFRAUD_PREPARE_MEMORY:-8g}"
    healthcheck: {disable: true}
    depends_on:
      folders: {condition: service_completed_successfully}
    working_dir: /work
    entrypoint: [sh, /opt/qfraud/prepare.sh]
    environment: [QFRAUD_SAMPLE, QFRAUD_FILE, QFRAUD_ACCOUNTS, QFRAUD_MODEL, QFRAUD_ROUNDS,
                  QFRAUD_SHARD_OPTIONS]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}:/work"
      # Files keep their names, whose endings tell their format. LICENSE fills an unused mount.
      - type: bind
        source: "${QFRAUD_FILE:-./LICENSE}"
        target: "/input/${QFRAUD_FILE:-none}"
        read_only: true
      - type: bind
        source: "${QFRAUD_ACCOUNTS:-./LICENSE}"
        target: "/accounts/${QFRAUD_ACCOUNTS:-none}"
        read_only: true

  server:
    <<: [*confined, *after-prepare]
    image: qfraud-server
    pull_policy: never
    mem_limit: 768m
    command: >
      server --kit /kit --config /settings/server.toml --out /out --listen 0.0.0.0:9092
      --no-dashboard ${QFRAUD_SERVER_OPTIONS:-}
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/kits/server:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/settings:/settings:ro"
      - "${QFRAUD_OUT:-./runs/compose}/result:/out"
    networks: [bank-01, bank-02, bank-03, bank-04, bank-05, bank-06, bank-07, bank-08,
               bank-09, bank-10, bank-11, bank-12, bank-13, bank-14, bank-15]

  # It prints its address, with a new token, and only reads the server's folder. It outlasts the
  # run for as long as a page is open, and for QFRAUD_DASHBOARD_LINGER seconds more.
  dashboard:
    <<: [*confined, *after-prepare]
    image: qfraud-server
    pull_policy: never
    mem_limit: 384m
    command: >
      dashboard /result --listen 0.0.0.0:${QFRAUD_DASHBOARD_PORT:-8050}
      --linger ${QFRAUD_DASHBOARD_LINGER:-120}
    environment: [QFRAUD_DASHBOARD_TOKEN]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client as h; c = h.HTTPConnection('127.0.0.1', ${QFRAUD_DASHBOARD_PORT:-8050});
          c.request('GET', '/healthz'); assert c.getresponse().status == 200
    ports: ["127.0.0.1:${QFRAUD_DASHBOARD_PORT:-8050}:${QFRAUD_DASHBOARD_PORT:-8050}"]
    volumes: ["${QFRAUD_OUT:-./runs/compose}/result:/result:ro"]
    networks: [dashboard]

  bank-01:
    <<: *bank
    networks: [bank-01]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-01:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-01:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-01:/out"

  bank-02:
    <<: *bank
    networks: [bank-02]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-02:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-02:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-02:/out"

  bank-03:
    <<: *bank
    networks: [bank-03]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-03:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-03:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-03:/out"

  bank-04:
    <<: *bank
    networks: [bank-04]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-04:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-04:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-04:/out"

  bank-05:
    <<: *bank
    networks: [bank-05]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-05:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-05:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-05:/out"

  bank-06:
    <<: *bank
    networks: [bank-06]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-06:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-06:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-06:/out"

  bank-07:
    <<: *bank
    networks: [bank-07]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-07:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-07:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-07:/out"

  bank-08:
    <<: *bank
    networks: [bank-08]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-08:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-08:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-08:/out"

  bank-09:
    <<: *bank
    networks: [bank-09]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-09:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-09:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-09:/out"

  bank-10:
    <<: *bank
    networks: [bank-10]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-10:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-10:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-10:/out"

  bank-11:
    <<: *bank
    networks: [bank-11]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-11:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-11:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-11:/out"

  bank-12:
    <<: *bank
    command: --backend aer --noise-in training --noise depolarizing:0.02
    networks: [bank-12]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-12:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-12:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-12:/out"

  bank-13:
    <<: *bank
    command: --backend aer --noise-in training --noise amplitude_damping:0.02
    networks: [bank-13]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-13:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-13:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-13:/out"

  bank-14:
    <<: *bank
    command: --backend aer --noise-in training --noise phase_flip:0.01 --readout-error 0.01
    networks: [bank-14]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-14:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-14:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-14:/out"

  bank-15:
    <<: *bank
    command: --backend lightning.qubit --ibm-device ${QFRAUD_IBM_DEVICE:-FakeFez}
    environment: {<<: *no-proxy, QISKIT_IBM_TOKEN: null, QISKIT_IBM_INSTANCE: null}
    networks: [bank-15]
    volumes:
      - "${QFRAUD_OUT:-./runs/compose}/shards/bank-15:/shard:ro"
      - "${QFRAUD_OUT:-./runs/compose}/kits/clients/bank-15:/kit:ro"
      - "${QFRAUD_OUT:-./runs/compose}/banks/bank-15:/out"

# Each bank shares a network with the server alone.
networks:
  dashboard: {}  # Docker publishes no port of an internal network
  bank-01: {internal: true}
  bank-02: {internal: true}
  bank-03: {internal: true}
  bank-04: {internal: true}
  bank-05: {internal: true}
  bank-06: {internal: true}
  bank-07: {internal: true}
  bank-08: {internal: true}
  bank-09: {internal: true}
  bank-10: {internal: true}
  bank-11: {internal: true}
  bank-12: {internal: true}
  bank-13: {internal: true}
  bank-14: {internal: true}
  bank-15: {}  # the banks' only way out, for a real IBM device
