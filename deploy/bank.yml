# A bank's machine. It only dials out, and publishes no port. See README.md beside this file.
services:
  client:
    image: qfraud-client
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      target: client
      network: "${QFRAUD_BUILD_NETWORK:-default}"
      args: [BASE_IMAGE, PIP_OPTIONS, TORCH_INDEX]
    user: "${QFRAUD_USER:?set it to the owner of the kit, as UID:GID}"
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    restart: "on-failure:3"
    mem_limit: "${QFRAUD_CLIENT_MEMORY:-8g}"
    command: >
      client "/input/${QFRAUD_FILE:?set it to the file of transactions}" --kit /kit --out /out
      --server ${QFRAUD_SERVER:?set it to HOST:PORT} ${QFRAUD_CLIENT_OPTIONS:-}
    environment: [QISKIT_IBM_TOKEN, QISKIT_IBM_INSTANCE,
                  HTTPS_PROXY, https_proxy, NO_PROXY, no_proxy]
    volumes:
      - {type: bind, source: "${QFRAUD_KIT:?set it to the kit's folder}", target: /kit, read_only: true}
      - {type: bind, source: "${QFRAUD_OUT:?set it to a folder for the results}", target: /out}
      - {type: bind, source: "${QFRAUD_FILE}", target: "/input/${QFRAUD_FILE}", read_only: true}
