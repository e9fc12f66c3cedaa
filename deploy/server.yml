# The server's machine. See README.md beside this file.
services:
  server:
    image: qfraud-server
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      target: server
      network: "${QFRAUD_BUILD_NETWORK:-default}"
      args: [BASE_IMAGE, PIP_OPTIONS, TORCH_INDEX]
    user: "${QFRAUD_USER:?set it to the owner of the kit, as UID:GID}"
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    restart: "on-failure:3"
    mem_limit: 1g
    command: >
      server --kit /kit --out /out --listen 0.0.0.0:9092
      --dashboard-listen 0.0.0.0:${QFRAUD_DASHBOARD_PORT:-8050} ${QFRAUD_SERVER_OPTIONS:-}
    environment: [QFRAUD_DASHBOARD_TOKEN]
    ports:
      - "${QFRAUD_PUBLISH:-127.0.0.1:9092}:9092"
      - "127.0.0.1:${QFRAUD_DASHBOARD_PORT:-8050}:${QFRAUD_DASHBOARD_PORT:-8050}"
    volumes:
      - {type: bind, source: "${QFRAUD_KIT:?set it to the kit's folder}", target: /kit, read_only: true}
      - {type: bind, source: "${QFRAUD_OUT:?set it to a folder for the results}", target: /out}
